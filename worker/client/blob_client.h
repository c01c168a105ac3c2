/* Moves blobs between this process and the store: through the workers, or with `local` to and from
 * the local folder. Use from one thread at a time. */
#pragma once

#include "common/crypto.h"
#include "config/config.h"

struct blob_client_options {
    const char *tenant; /* May be NULL. */
    bool local;
    int cancel_fd; /* Once this is readable, a transfer fails with ERR_CONFLICT. May be -1. */
};

struct blob_client;

/* Borrows the settings and the tenant. Connects to nothing until it has to. */
struct blob_client *blob_client_create(const struct config *config,
                                       const struct blob_client_options *options);
void blob_client_release(struct blob_client **client);
#define AUTO_BLOB_CLIENT __attribute__((cleanup(blob_client_release)))

/* Borrows the tenant, which may be NULL, for the calls that follow. */
void blob_client_set_tenant(struct blob_client *client, const char *tenant);

/* Something to store: the file at `path`, or if that is NULL, `bytes`. */
struct blob_source {
    const char *path;
    struct span bytes;
    /* Set by blob_client_put. */
    char hash[SHA256_HEX_SIZE];
    uint64_t size;
    bool sent; /* The store did not have it. */
};

/* Start with {0}, or with a function that is called whenever `sent_bytes` has grown. */
struct upload_progress {
    void (*on_change)(const struct upload_progress *progress);
    void *context;
    /* What the store lacked, and how much of that it has been given. Each call adds to these. */
    uint64_t missing_bytes, sent_bytes;
};

/* Makes sure that each source is stored, and sends only those that are not, each once. `progress`
 * may be NULL. ERR_TOO_LARGE past the limit on a blob, and ERR_OVER_QUOTA past the tenant's. */
MUST_CHECK bool blob_client_put(struct blob_client *client, struct blob_source *sources,
                                size_t count, struct upload_progress *progress, struct error *err);

/* The same for one source: its `bytes`, and then all that is left in `fd`. Its `path` is only a
 * name for messages. What comes from a pipe waits in a temporary file until its hash is known. */
MUST_CHECK bool blob_client_put_stream(struct blob_client *client, struct blob_source *source,
                                       int fd, struct upload_progress *progress, struct error *err);

/* Writes a blob to a blocking descriptor, and checks its hash. ERR_NOT_FOUND if the tenant has no
 * such blob, and ERR_CONFLICT if the reader has left. After a failure, part of it may have been
 * written. */
MUST_CHECK bool blob_client_get(struct blob_client *client, const char *hash, int fd,
                                struct error *err);

/* Fills `listing` with a JSON object, as blob_store_list describes it. */
MUST_CHECK bool blob_client_list(struct blob_client *client, struct buf *listing,
                                 struct error *err);
/* Gives a blob's room in the quota back. */
MUST_CHECK bool blob_client_remove(struct blob_client *client, const char *hash, struct error *err);

/* These two are not for `local`. A page is as snapshots_list gives it, and lasts until the next
 * call. `after` may be NULL. */
MUST_CHECK bool blob_client_list_snapshots(struct blob_client *client, const char *after,
                                           struct span *page, struct error *err);
MUST_CHECK bool blob_client_delete_snapshot(struct blob_client *client, const char *name,
                                            struct error *err);
