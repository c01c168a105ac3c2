#include "blob/checkpoint_chunks.h"

#include "blob/chunks.h"

bool checkpoint_chunk_put(struct blob_store *store, const char *tenant, const char *hash,
                          struct span bytes, struct error *err)
{
    struct chunk_place place;
    if (!chunk_place(store, bytes, &place, err))
        return false;
    struct db_statement statement = {
        .sql = "SELECT store_checkpoint_chunk($1, $2, $3, $4, $5)::text",
        DB_VALUES(db_text(tenant), db_text(hash), db_int((int64_t)bytes.len), db_bytes(place.bytes),
                  db_text(*place.object ? place.object : NULL)),
    };
    if (db_pool_execute(store->db, &statement, err)) {
        store->checkpoint_bytes += bytes.len;
        return true;
    }
    if (err->code == ERR_INVALID)
        err->code = ERR_SYSTEM;
    return false;
}
