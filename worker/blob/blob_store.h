/* Each tenant's blobs: bytes that are named by their SHA-256 in lower-case hex. Safe from any
 * thread. docs/blobs.md has the rules, and db/job_content.h what the audit stores for itself.
 *
 * An error's code says what to do:
 *   ERR_TOO_LARGE    the blob is past blobs.max_mb
 *   ERR_OVER_QUOTA   the tenant has no room for it
 *   ERR_NOT_FOUND    the tenant has no such blob
 *   ERR_INVALID      the request is wrong
 *   ERR_UNAVAILABLE  the database or S3 is away, so try later
 *   ERR_SYSTEM       the operator must act */
#pragma once

#include "common/crypto.h"
#include "db/db_pool.h"

struct blob_store;

/* With no `db`, it is the folder of --local. Borrows both. It contacts nothing yet. */
struct blob_store *blob_store_create(const struct config *config, struct db_pool *db);
/* Accepts NULL. */
void blob_store_free(struct blob_store *store);

struct blob_info {
    char hash[SHA256_HEX_SIZE];
    uint64_t size;
    bool found;
    bool of_checkpoint; /* For the cache. The store finds no such blob, but can read it. */
};

/* Each fills `size` and `found` of every blob, in one query. A hash may be there many times. */
MUST_CHECK bool blob_store_stat(struct blob_store *store, const char *tenant,
                                struct blob_info *blobs, size_t count, struct error *err);
/* For a sender that asks in place of uploading: those found are kept as if it had uploaded them. */
MUST_CHECK bool blob_store_renew(struct blob_store *store, const char *tenant,
                                 struct blob_info *blobs, size_t count, struct error *err);
/* Those found are kept for as long as the audit has the run's content. `run` may be 0. */
MUST_CHECK bool blob_store_hold(struct blob_store *store, const char *tenant, int64_t run,
                                struct blob_info *blobs, size_t count, struct error *err);

/* A good `length` for reading a blob from start to end. */
#define BLOB_READ_BYTES MIB

struct blob_range {
    const char *tenant, *hash;
    uint64_t offset;
    size_t length;
    bool of_checkpoint;
};

/* Adds the range to `out`, which must have room. It adds less only at the blob's end. */
MUST_CHECK bool blob_store_read(struct blob_store *store, const struct blob_range *range,
                                struct buf *out, struct error *err);

/* An upload that comes as a stream, for one thread at a time. It holds at most 4 MiB. */
struct blob_upload;
#define BLOB_SIZE_UNKNOWN UINT64_MAX

/* A size that is known is checked against the limits, and reserved, at once. NULL on failure. */
MUST_CHECK struct blob_upload *blob_upload_begin(struct blob_store *store, const char *tenant,
                                                 uint64_t size, struct error *err);
/* Takes any number of bytes. After a failure the upload can only be freed. */
MUST_CHECK bool blob_upload_write(struct blob_upload *upload, struct span bytes, struct error *err);
MUST_CHECK bool blob_upload_finish(struct blob_upload *upload, struct blob_info *blob,
                                   struct error *err);
/* The same for a result's file, which lives as long as its run. `run` may be 0. */
MUST_CHECK bool blob_upload_finish_for_run(struct blob_upload *upload, int64_t run,
                                           struct blob_info *blob, struct error *err);
/* If it was not finished, this gives its room back, and may wait for the database. Accepts NULL. */
void blob_upload_free(struct blob_upload *upload);

/* Part of a blob whose sender knows its hash and size. */
struct blob_piece {
    const char *tenant, *hash;
    uint64_t size, offset;
    struct span bytes;
};

struct blob_progress {
    uint64_t received; /* Of all its pieces so far, each byte counted once. */
    bool stored;       /* The blob is whole, and has been checked against its hash. */
};

/* Pieces may reach any process, in any order, overlap, or come twice. The first reserves the whole
 * size, and the last reads it all back: ERR_INVALID if the hash is wrong, and then every piece is
 * dropped. A piece of a blob that is stored renews it. It needs a store with a database. */
MUST_CHECK bool blob_store_put_piece(struct blob_store *store, const struct blob_piece *piece,
                                     struct blob_progress *progress, struct error *err);

/* Adds to an open object `used`, `quota`, and as `blobs` the largest of those that count. */
MUST_CHECK bool blob_store_list(struct blob_store *store, const char *tenant, struct buf *out,
                                struct error *err);
/* Gives a blob's room in the quota back. It is then found only for the runs that name it, and their
 * replays, but can be read for as long as they keep it. */
MUST_CHECK bool blob_store_remove(struct blob_store *store, const char *tenant, const char *hash,
                                  struct error *err);

/* Deletes what nothing keeps: blobs, abandoned uploads and S3 objects. It stops when none is left,
 * or soon after the clock_ms() deadline, which may be INT64_MAX. It needs a database. */
MUST_CHECK bool blob_store_collect(const struct blob_store *store, int64_t deadline_ms,
                                   struct error *err);
