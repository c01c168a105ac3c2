#include "blob/checkpoint_chunks.h"

#include "blob/chunks.h"

bool checkpoint_chunk_put(struct blob_store *store, const struct new_checkpoint *checkpoint,
                          const char *hash, struct span bytes, struct error *err)
{
    struct chunk_place place;
    if (!chunk_place(store, bytes, &place, err))
        return false;
    struct db_statement statement = {
        .sql = "SELECT store_checkpoint_chunk($1, coalesce($2::jsonb, '[]')"
               " || jsonb_build_object('run', $3::bigint, 'last_run', $4::bigint),"
               " $5, $6, $7, $8)::text",
        DB_VALUES(db_text(checkpoint->session.tenant), db_text(checkpoint->content.lineage.data),
                  db_int(checkpoint->session_run), db_int(checkpoint->last_run), db_text(hash),
                  db_int((int64_t)bytes.len), db_bytes(place.bytes),
                  db_text(*place.object ? place.object : NULL)),
    };
    bool is_stored = false;
    if (!db_pool_query_bool(store->db, &statement, &is_stored, err)) {
        if (err->code == ERR_INVALID)
            err->code = ERR_SYSTEM;
        return false;
    }
    if (!is_stored)
        return error_set(err, ERR_INVALID, HOLDS_ERASED_WORK);
    store->checkpoint_bytes += bytes.len;
    return true;
}
