/* What the files of the store share. Only worker/blob includes it. */
#pragma once

#include "blob/blob_store.h"
#include "blob/s3.h"

struct blob_store {
    const struct config *config;
    const struct blob_backend *backend;
    struct db_pool *db; /* NULL for the folder. */
    struct s3 *s3;      /* NULL if the settings name none. */
    _Atomic uint64_t checkpoint_bytes;
};

/* What becomes of the blobs that are found, as for keep_blobs in sql/007_blobs.sql. */
struct blob_keeping {
    int64_t run;
    uint32_t keep_s, count_s;
    bool with_damaged;
};

/* An upload, as a backend knows it. */
struct unfinished_blob {
    const struct blob_store *store;
    const char *tenant;
    char id[UUID_SIZE];
    int fd; /* The folder's. -1 until then. */
};

struct blob_listing;

struct blob_backend {
    bool (*find)(const struct blob_store *store, const char *tenant, struct blob_keeping keeping,
                 struct blob_info *blobs, size_t count, struct error *err);
    /* Whether any stored blob has from `least` to `most` bytes. */
    bool (*has_size)(const struct blob_store *store, const char *tenant, uint64_t least,
                     uint64_t most, bool *has, struct error *err);
    /* Adds some of the range: nothing only at the blob's end. */
    bool (*read_some)(const struct blob_store *store, const struct blob_range *range,
                      struct buf *out, struct error *err);
    bool (*remove)(const struct blob_store *store, const char *tenant, const char *hash,
                   struct error *err);
    bool (*list)(const struct blob_store *store, const char *tenant, struct blob_listing *listing,
                 struct error *err);

    /* Begins the upload, or raises its size. */
    bool (*reserve)(struct unfinished_blob *upload, uint64_t size, struct error *err);
    bool (*write)(struct unfinished_blob *upload, uint64_t offset, struct span bytes,
                  struct error *err);
    bool (*finish)(struct unfinished_blob *upload, const char *hash, struct blob_keeping keeping,
                   struct error *err);
    /* Ends every upload that was reserved, finished or not. */
    void (*end)(struct unfinished_blob *upload);
};

extern const struct blob_backend database_backend, folder_backend;
