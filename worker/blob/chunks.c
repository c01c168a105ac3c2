#include "blob/chunks.h"

#include "blob/quota.h"

/* The object is listed as unused first, for far longer than a request to S3 may take. */
static bool put_object(const struct blob_store *store, const char *object, struct span bytes,
                       struct error *err)
{
    struct db_statement statement = {
        .sql = "INSERT INTO unused_objects VALUES ($1, upload_deadline()) ON CONFLICT DO NOTHING",
        DB_VALUES(db_text(object)),
    };
    return db_pool_execute(store->db, &statement, err) && s3_put(store->s3, object, bytes, err);
}

bool chunk_place(const struct blob_store *store, struct span bytes, struct chunk_place *place,
                 struct error *err)
{
    *place = (struct chunk_place){0};
    if (store->config->blobs.store != BLOBS_IN_S3) {
        place->bytes = bytes;
        return true;
    }
    uuid_generate(place->object);
    return put_object(store, place->object, bytes, err);
}

bool chunk_write(const struct unfinished_blob *upload, uint64_t offset, struct span bytes,
                 struct error *err)
{
    const struct blob_store *store = upload->store;
    struct chunk_place place;
    if (!chunk_place(store, bytes, &place, err))
        return false;
    struct db_statement statement = {
        .sql = "SELECT add_chunk($1, $2, $3, $4, $5)",
        DB_VALUES(db_text(upload->id), db_int((int64_t)offset), db_int((int64_t)bytes.len),
                  db_bytes(place.bytes), db_text(*place.object ? place.object : NULL)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(store->db, &statement, err);
    if (!rows)
        return false;
    struct span verdict = db_cell(rows, 0, 0);
    if (span_is(verdict, "overlaps"))
        return error_set(err, ERR_CONFLICT, "the upload has these bytes already");
    if (span_is(verdict, "gone"))
        return error_set(err, ERR_NOT_FOUND, "the upload has ended");
    if (span_is(verdict, "fragmented"))
        return error_set(err, ERR_INVALID,
                         "the blob comes in too many pieces; send 16 KiB or more in each");
    return true;
}

static struct db_value kind_of(const struct blob_range *range)
{
    return db_text(range->of_checkpoint ? "checkpoint" : "tenant");
}

bool chunks_report_damage(const struct blob_store *store, const struct blob_range *blob,
                          struct error *err)
{
    struct db_statement statement = {
        .sql = "UPDATE blobs SET damaged = true "
               "WHERE tenant = $1 AND kind = $2 AND hash = $3 AND state = 'stored'",
        DB_VALUES(db_text(blob->tenant), kind_of(blob), db_text(blob->hash)),
    };
    struct error failure = {0};
    if (store->db && !db_pool_execute(store->db, &statement, &failure)) {
        *err = failure;
        return false;
    }
    err->code = blob->of_checkpoint ? ERR_NOT_FOUND : ERR_SYSTEM;
    error_prefix(err, "the blob %s is damaged", blob->hash);
    return !blob->of_checkpoint && error_append(err, ". Upload it again");
}

static bool get_object(const struct blob_store *store, const struct s3_range *part,
                       const struct blob_range *range, struct buf *out, struct error *err)
{
    if (!store->s3)
        return error_set(err, ERR_SYSTEM,
                         "the blob %s was stored in S3, and blobs.s3 is not set here; set it",
                         range->hash);
    if (s3_get(store->s3, part, out, err))
        return true;
    return err->code == ERR_NOT_FOUND && chunks_report_damage(store, range, err);
}

#define SELECT_CHUNK                                                                               \
    "SELECT ($1 - start)::text, (start + length - $1)::text, object::text,"                        \
    " substring(bytes FROM ($1 - start)::integer + 1 FOR $2) "                                     \
    "FROM blobs LEFT JOIN LATERAL (SELECT * FROM blob_chunks"                                      \
    " WHERE blob = id AND start <= $1::bigint AND $1 < size ORDER BY start DESC LIMIT 1)"          \
    " AS chunk ON true WHERE tenant = $3 AND kind = $5 AND "

bool chunk_read(const struct blob_store *store, const char *upload, const struct blob_range *range,
                struct buf *out, struct error *err)
{
    enum { SKIPPED, LEFT, OBJECT, BYTES };
    struct db_statement statement = {
        .sql = upload ? SELECT_CHUNK "id = $4 AND state <> 'garbage'"
                      : SELECT_CHUNK "hash = $4 AND state = 'stored'",
        DB_VALUES(db_int((int64_t)range->offset), db_int((int64_t)MIN(range->length, 4 * MIB)),
                  db_text(range->tenant), db_text(upload ?: range->hash), kind_of(range)),
    };
    AUTO_ROWS struct db_rows *rows = db_pool_query(store->db, &statement, err);
    if (!rows)
        return false;
    if (db_row_count(rows) == 0)
        return blob_refuse_unknown(range->hash, err);
    struct s3_range part = {
        .object = db_cell(rows, 0, OBJECT).data,
        .offset = (size_t)db_cell_int(rows, 0, SKIPPED),
        .length = MIN((size_t)db_cell_int(rows, 0, LEFT), range->length),
    };
    if (part.object && part.length)
        return get_object(store, &part, range, out, err);
    buf_add_span(out, db_cell(rows, 0, BYTES));
    return true;
}
