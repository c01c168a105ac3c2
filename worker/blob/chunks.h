/* The bytes of the blobs that the database lists. Each chunk is a row, or an object in S3. */
#pragma once

#include "blob/backend.h"

/* What a chunk's row is to have: the bytes, or else the name of their object. */
struct chunk_place {
    struct span bytes;
    char object[UUID_SIZE];
};
/* Writes the object, if new blobs go to S3. It is deleted unless a row soon takes it. */
MUST_CHECK bool chunk_place(const struct blob_store *store, struct span bytes,
                            struct chunk_place *place, struct error *err);

/* ERR_CONFLICT if the upload has some of these bytes already. ERR_NOT_FOUND if it has ended. */
MUST_CHECK bool chunk_write(const struct unfinished_blob *upload, uint64_t offset,
                            struct span bytes, struct error *err);

/* Adds as much of the range as one chunk has: nothing at the blob's end. With an `upload`, it reads
 * that in place of the blob that has the range's hash. */
MUST_CHECK bool chunk_read(const struct blob_store *store, const char *upload,
                           const struct blob_range *range, struct buf *out, struct error *err);

/* Has the next upload of this blob replace it. It fills `err` to say why, and is false. A
 * checkpoint's chunk counts as not found. */
bool chunks_report_damage(const struct blob_store *store, const struct blob_range *blob,
                          struct error *err);
