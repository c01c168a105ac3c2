#include "blob/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "blob/chunks.h"
#include "blob/quota.h"

static bool append(const struct blob_copy *copy, int folder, struct span bytes, struct error *err)
{
    int flags = O_WRONLY | O_CLOEXEC | (copy->fetched ? O_APPEND : O_CREAT | O_TRUNC);
    AUTO_FD int fd = openat(folder, copy->name, flags, 0600);
    if (fd >= 0 && fd_write_all(fd, bytes))
        return true;
    return error_set(err, errno == ENOSPC || errno == EDQUOT ? ERR_OVER_QUOTA : ERR_SYSTEM,
                     "cannot write to the worker's cache of blobs: %m; see blobs.cache_folder and "
                     "blobs.cache_mb");
}

static bool verify(struct blob_copy *copy, const struct blob_store *store,
                   const struct blob_range *blob, struct error *err)
{
    char hash[SHA256_HEX_SIZE];
    sha256_end_hex(copy->hash, hash);
    copy->hash = NULL;
    if (strcmp(hash, copy->blob.hash) == 0)
        return true;
    error_format(err, ERR_SYSTEM, "the store gave bytes with another SHA-256");
    chunks_report_damage(store, blob, err);
    err->code = blob->of_checkpoint ? ERR_NOT_FOUND : ERR_SYSTEM;
    return false;
}

bool blob_copy_fetch_part(struct blob_copy *copy, struct blob_store *store, int folder, bool *whole,
                          struct error *err)
{
    struct blob_range range = {
        .tenant = copy->tenant,
        .hash = copy->blob.hash,
        .offset = copy->fetched,
        .length = MIN(blob_chunk_bytes(store->config), copy->blob.size - copy->fetched),
        .of_checkpoint = copy->blob.of_checkpoint,
    };
    AUTO_BUF struct buf bytes = {.max = range.length};
    if (!blob_store_read(store, &range, &bytes, err) ||
        !append(copy, folder, buf_span(&bytes), err))
        return false;
    copy->hash = copy->hash ?: sha256_begin();
    sha256_add(copy->hash, bytes.data, bytes.len);
    copy->fetched += bytes.len;
    bool ended = copy->fetched == copy->blob.size || bytes.len < range.length;
    *whole = ended && verify(copy, store, &range, err);
    return *whole || !ended;
}

void blob_copy_delete(struct blob_copy *copy, int folder)
{
    unlinkat(folder, copy->name, 0);
    if (copy->hash)
        sha256_end(copy->hash, (uint8_t[SHA256_SIZE]){0});
    copy->hash = NULL;
    copy->fetched = 0;
}
