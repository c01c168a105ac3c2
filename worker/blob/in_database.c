#include "blob/in_database.h"

#include "blob/chunks.h"
#include "blob/listing.h"
#include "blob/quota.h"
#include "common/clock.h"
#include "common/log.h"

enum { CLEAN_UP_MS = 2000 };

#define KEEPING_VALUES(keeping)                                                                    \
    db_int((keeping).run), db_int((keeping).keep_s), db_int((keeping).count_s)

static bool find(const struct blob_store *store, const char *tenant, struct blob_keeping keeping,
                 struct blob_info *blobs, size_t count, struct error *err)
{
    AUTO_BUF struct buf hashes = {.max = count * SHA256_HEX_SIZE + 1};
    for (size_t i = 0; i < count; i++)
        buf_printf(&hashes, "%c%s", i ? ',' : '{', blobs[i].hash);
    buf_add_text(&hashes, "}");
    struct db_statement statement = {
        .sql = "SELECT place::text, size::text "
               "FROM unnest($2::text[]) WITH ORDINALITY AS asked (hash, place)"
               " JOIN keep_blobs($1, $2, $3, $4, $5) USING (hash) WHERE $6 OR NOT damaged",
        DB_VALUES(db_text(tenant), db_text(buf_text(&hashes)), KEEPING_VALUES(keeping),
                  db_int(keeping.with_damaged)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(store->db, &statement, err);
    for (size_t row = 0; rows && row < db_row_count(rows); row++) {
        struct blob_info *blob = &blobs[db_cell_int(rows, row, 0) - 1];
        blob->size = (uint64_t)db_cell_int(rows, row, 1);
        blob->found = true;
    }
    return rows != NULL;
}

static bool has_size(const struct blob_store *store, const char *tenant, uint64_t least,
                     uint64_t most, bool *has, struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT EXISTS (SELECT FROM blobs WHERE tenant = $1 AND kind = 'tenant'"
               " AND state = 'stored' AND NOT removed AND size BETWEEN $2 AND $3)::text",
        DB_VALUES(db_text(tenant), db_int((int64_t)least), db_int((int64_t)most)),
    };
    return db_pool_query_bool(store->db, &statement, has, err);
}

static bool read_some(const struct blob_store *store, const struct blob_range *range,
                      struct buf *out, struct error *err)
{
    return chunk_read(store, NULL, range, out, err);
}

/* Garbage counts against no quota, so whoever makes it deletes it, and the janitor what is left. */
static void clean_up(const struct blob_store *store)
{
    struct error err = {0};
    if (!blob_store_collect(store, clock_ms() + CLEAN_UP_MS, &err))
        log_debug("cannot delete unused blobs yet: %s", err.message);
}

static bool remove_blob(const struct blob_store *store, const char *tenant, const char *hash,
                        struct error *err)
{
    struct db_statement statement = {
        .sql = "WITH changed AS ("
               " UPDATE blobs SET removed = true, kept_until = NULL, counted_until = NULL"
               " WHERE tenant = $1 AND kind = 'tenant' AND hash = $2 AND NOT removed"
               " AND (state = 'stored' OR state = 'unfinished') RETURNING id) "
               "INSERT INTO released_blobs SELECT id FROM changed",
        DB_VALUES(db_text(tenant), db_text(hash)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(store->db, &statement, err);
    if (!rows)
        return false;
    if (db_rows_changed(rows) == 0)
        return blob_refuse_unknown(hash, err);
    clean_up(store);
    return true;
}

static bool list(const struct blob_store *store, const char *tenant, struct blob_listing *listing,
                 struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT hash, size::text, (extract(epoch FROM counted_until) * 1000)::bigint::text,"
               " state, sum(blob_charge(size)) OVER ()::text "
               "FROM counted_blobs WHERE tenant = $1 "
               "ORDER BY state = 'snapshot', counted_blobs.size DESC LIMIT $2",
        DB_VALUES(db_text(tenant), db_int(MAX_BLOBS_LISTED)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(store->db, &statement, err);
    for (size_t row = 0; rows && row < db_row_count(rows); row++) {
        struct listed_blob blob = {.size = (uint64_t)db_cell_int(rows, row, 1),
                                   .expires_wall_ms = db_cell_int(rows, row, 2),
                                   .stored = span_is(db_cell(rows, row, 3), "stored")};
        text_format(blob.hash, sizeof blob.hash, "%s", db_cell(rows, row, 0).data ?: "");
        if (!span_is(db_cell(rows, row, 3), "snapshot"))
            blob_listing_add(listing, &blob);
        listing->used = (uint64_t)db_cell_int(rows, row, 4);
    }
    return rows != NULL;
}

bool database_reserve_upload(struct unfinished_blob *upload, const char *hash, uint64_t size,
                             struct error *err)
{
    uint64_t quota = blob_quota(upload->store->config, upload->tenant);
    struct db_statement statement = {
        .sql = "SELECT verdict, upload::text, used::text FROM reserve_upload($1, $2, $3, $4, $5)",
        DB_VALUES(db_text(upload->tenant), db_text(upload->id), db_text(hash),
                  db_int((int64_t)size), db_int((int64_t)quota)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(upload->store->db, &statement, err);
    if (!rows)
        return false;
    if (span_is(db_cell(rows, 0, 0), "stored"))
        return error_set(err, ERR_CONFLICT, "the blob is stored already");
    if (span_is(db_cell(rows, 0, 0), "full"))
        return blob_refuse_over_quota(quota, (uint64_t)db_cell_int(rows, 0, 2), size, err);
    text_format(upload->id, sizeof upload->id, "%s", db_cell(rows, 0, 1).data);
    return true;
}

static bool reserve(struct unfinished_blob *upload, uint64_t size, struct error *err)
{
    return database_reserve_upload(upload, NULL, size, err);
}

static bool refuse_abandoned(struct error *err)
{
    return error_set(err, ERR_INVALID, "the upload paused for too long; start it again");
}

static bool write_chunk(struct unfinished_blob *upload, uint64_t offset, struct span bytes,
                        struct error *err)
{
    /* A stream has one writer, so an overlap is the pool's repeat of this very statement. */
    if (chunk_write(upload, offset, bytes, err) || err->code == ERR_CONFLICT)
        return true;
    return err->code == ERR_NOT_FOUND && refuse_abandoned(err);
}

static bool finish(struct unfinished_blob *upload, const char *hash, struct blob_keeping keeping,
                   struct error *err)
{
    struct db_statement statement = {
        .sql = "SELECT finish_upload($1, $2, $3, $4, $5, $6)::text",
        DB_VALUES(db_text(upload->tenant), db_text(upload->id), db_text(hash),
                  KEEPING_VALUES(keeping)),
    };
    bool stored = false;
    return db_pool_query_bool(upload->store->db, &statement, &stored, err) &&
           (stored || refuse_abandoned(err));
}

/* One that was finished is garbage too, if it repeated a blob. */
static void end(struct unfinished_blob *upload)
{
    struct db_statement statement = {.sql = "SELECT discard_upload($1)::text",
                                     DB_VALUES(db_text(upload->id))};
    bool is_garbage = false;
    if (db_pool_query_bool(upload->store->db, &statement, &is_garbage, &(struct error){0}) &&
        is_garbage)
        clean_up(upload->store);
}

const struct blob_backend database_backend = {
    .find = find,
    .has_size = has_size,
    .read_some = read_some,
    .remove = remove_blob,
    .list = list,
    .reserve = reserve,
    .write = write_chunk,
    .finish = finish,
    .end = end,
};
