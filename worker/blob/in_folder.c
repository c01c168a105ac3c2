/* A blob's modification time is when it expires. An upload is a file of its reserved size, locked
 * by its writer, so one that is not locked was abandoned. Many processes may share the folder. */
#include "blob/in_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "blob/listing.h"
#include "blob/quota.h"
#include "common/cache_folder.h"

enum { IN_USE_S = 3600, ESTIMATE_S = 5 };

/* As quota_estimates in sql/007_blobs.sql, in a file of this name. */
#define ESTIMATE_FILE ".estimate"
struct quota_estimate {
    uint64_t at_most;
    int64_t expires_s;
};

static bool find_tenant_path(const struct blob_store *store, const char *tenant,
                             char path[PATH_MAX], struct error *err)
{
    char name[SHA256_HEX_SIZE];
    sha256_hex(span_of(tenant), name);
    const char *given = store->config->blobs.local_folder;
    char cache[PATH_MAX];
    bool named = (*given || cache_folder_find("blobs", cache)) &&
                 text_format(path, PATH_MAX, "%s/%s", *given ? given : cache, name);
    return named || error_set(err, ERR_SYSTEM, "blobs have no folder; set blobs.local_folder");
}

static int open_tenant(const struct blob_store *store, const char *tenant, struct error *err)
{
    char path[PATH_MAX];
    if (!find_tenant_path(store, tenant, path, err))
        return -1;
    if (access(path, F_OK) != 0)
        make_folders(path);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        error_format(err, ERR_SYSTEM, "cannot use %s: %m; set blobs.local_folder", path);
    return folder;
}

/* The lock ends when the descriptor is closed. */
static int lock_tenant(const struct blob_store *store, const char *tenant, struct error *err)
{
    int folder = open_tenant(store, tenant, err);
    while (folder >= 0 && flock(folder, LOCK_EX) != 0 && errno == EINTR)
        ;
    return folder;
}

static bool fail(const char *action, struct error *err)
{
    return error_set(err, ERR_SYSTEM, "cannot %s a blob in blobs.local_folder: %m", action);
}

/* Whether the blob is there. If so it lasts that long at least, and through a job that needs it. */
static bool keep(int folder, struct blob_info *blob, uint32_t keep_s)
{
    struct stat status;
    if (fstatat(folder, blob->hash, &status, 0) != 0)
        return false;
    blob->size = (uint64_t)status.st_size;
    time_t expiry = MAX(status.st_mtime, time(NULL) + MAX(keep_s, IN_USE_S));
    utimensat(folder, blob->hash, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = expiry}},
              0);
    return true;
}

static bool find(const struct blob_store *store, const char *tenant, struct blob_keeping keeping,
                 struct blob_info *blobs, size_t count, struct error *err)
{
    AUTO_FD int folder = lock_tenant(store, tenant, err);
    for (size_t i = 0; folder >= 0 && i < count; i++)
        blobs[i].found = keep(folder, &blobs[i], keeping.keep_s);
    return folder >= 0;
}

static bool is_blob(const char *name)
{
    return strlen(name) == SHA256_HEX_SIZE - 1;
}

static bool is_unused(int folder, const char *name, const struct stat *status)
{
    if (is_blob(name))
        return status->st_mtime < time(NULL);
    AUTO_FD int upload = openat(folder, name, O_RDONLY | O_CLOEXEC);
    return strlen(name) == UUID_SIZE - 1 && upload >= 0 && flock(upload, LOCK_EX | LOCK_NB) == 0;
}

struct folder_totals {
    uint64_t least, most;         /* Set by the caller. */
    struct blob_listing *listing; /* The same. May be NULL. */
    uint64_t used;
    bool has_size; /* Some file has from `least` to `most` bytes. */
};

static void count_file(struct folder_totals *totals, const char *name, const struct stat *status)
{
    struct listed_blob blob = {.size = (uint64_t)status->st_size,
                               .expires_wall_ms = (int64_t)status->st_mtime * 1000,
                               .stored = is_blob(name)};
    totals->used += blob.size;
    totals->has_size |= blob.stored && blob.size >= totals->least && blob.size <= totals->most;
    text_format(blob.hash, sizeof blob.hash, "%s", blob.stored ? name : "");
    if (totals->listing)
        blob_listing_add(totals->listing, &blob);
}

/* For a locked folder. It deletes what is unused on the way. */
static bool add_up(int folder, struct folder_totals *totals, struct error *err)
{
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        struct stat status;
        if (*entry->d_name == '.' || fstatat(folder, entry->d_name, &status, 0) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        if (is_unused(folder, entry->d_name, &status) && unlinkat(folder, entry->d_name, 0) == 0)
            continue;
        count_file(totals, entry->d_name, &status);
    }
    free(entries);
    return count >= 0 || fail("list", err);
}

static bool has_size(const struct blob_store *store, const char *tenant, uint64_t least,
                     uint64_t most, bool *has, struct error *err)
{
    AUTO_FD int folder = lock_tenant(store, tenant, err);
    struct folder_totals totals = {.least = least, .most = most};
    bool counted = folder >= 0 && add_up(folder, &totals, err);
    *has = totals.has_size;
    return counted;
}

static bool list(const struct blob_store *store, const char *tenant, struct blob_listing *listing,
                 struct error *err)
{
    AUTO_FD int folder = lock_tenant(store, tenant, err);
    struct folder_totals totals = {.listing = listing};
    bool counted = folder >= 0 && add_up(folder, &totals, err);
    listing->used = totals.used;
    return counted;
}

static bool fail_to_find(const char *action, const char *hash, struct error *err)
{
    return errno == ENOENT ? blob_refuse_unknown(hash, err) : fail(action, err);
}

int folder_open_blob(const struct blob_store *store, const char *tenant, const char *hash,
                     struct error *err)
{
    AUTO_FD int folder = open_tenant(store, tenant, err);
    if (folder < 0)
        return -1;
    int fd = openat(folder, hash, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fail_to_find("read", hash, err);
    return fd;
}

static bool read_some(const struct blob_store *store, const struct blob_range *range,
                      struct buf *out, struct error *err)
{
    AUTO_FD int fd = folder_open_blob(store, range->tenant, range->hash, err);
    if (fd < 0)
        return false;
    size_t length = MIN(range->length, BLOB_READ_BYTES);
    AUTO_FREE char *bytes = must_alloc(length);
    ssize_t got = pread(fd, bytes, length, (off_t)range->offset);
    if (got < 0)
        return fail("read", err);
    buf_add(out, bytes, (size_t)got);
    return true;
}

static bool remove_blob(const struct blob_store *store, const char *tenant, const char *hash,
                        struct error *err)
{
    AUTO_FD int folder = open_tenant(store, tenant, err);
    return folder >= 0 && (unlinkat(folder, hash, 0) == 0 || fail_to_find("remove", hash, err));
}

/* For a locked folder. `own` is what the upload has reserved so far. */
static bool take_room(int folder, uint64_t quota, uint64_t own, uint64_t size, struct error *err)
{
    AUTO_FD int fd = openat(folder, ESTIMATE_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct quota_estimate estimate = {0};
    if (fd < 0 || pread(fd, &estimate, sizeof estimate, 0) < 0)
        return fail("write", err);
    if (estimate.expires_s <= time(NULL) || estimate.at_most + size - own > quota) {
        struct folder_totals totals = {0};
        if (!add_up(folder, &totals, err))
            return false;
        if (totals.used + size - own > quota)
            return blob_refuse_over_quota(quota, totals.used - own, size, err);
        estimate =
            (struct quota_estimate){.at_most = totals.used, .expires_s = time(NULL) + ESTIMATE_S};
    }
    estimate.at_most += size - own;
    return pwrite(fd, &estimate, sizeof estimate, 0) == sizeof estimate || fail("write", err);
}

static bool reserve(struct unfinished_blob *upload, uint64_t size, struct error *err)
{
    AUTO_FD int folder = lock_tenant(upload->store, upload->tenant, err);
    uint64_t quota = blob_quota(upload->store->config, upload->tenant);
    struct stat own = {0};
    if (upload->fd >= 0 && fstat(upload->fd, &own) != 0)
        return fail("write", err);
    if (folder < 0 || !take_room(folder, quota, (uint64_t)own.st_size, size, err))
        return false;
    if (upload->fd < 0)
        upload->fd = openat(folder, upload->id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (upload->fd >= 0 && flock(upload->fd, LOCK_EX) == 0 &&
        ftruncate(upload->fd, (off_t)size) == 0)
        return true;
    fail("write", err);
    fd_release(&upload->fd);
    return false;
}

static bool write_chunk(struct unfinished_blob *upload, uint64_t offset, struct span bytes,
                        struct error *err)
{
    return (lseek(upload->fd, (off_t)offset, SEEK_SET) >= 0 && fd_write_all(upload->fd, bytes)) ||
           fail("write", err);
}

static bool finish(struct unfinished_blob *upload, const char *hash, struct blob_keeping keeping,
                   struct error *err)
{
    /* Or else a crash of the machine could leave other bytes under this name. */
    if (fdatasync(upload->fd) != 0)
        return fail("write", err);
    AUTO_FD int folder = lock_tenant(upload->store, upload->tenant, err);
    if (folder < 0)
        return false;
    struct blob_info blob = {0};
    text_format(blob.hash, sizeof blob.hash, "%s", hash);
    if (keep(folder, &blob, keeping.keep_s))
        return true;
    return (renameat(folder, upload->id, folder, hash) == 0 &&
            keep(folder, &blob, keeping.keep_s)) ||
           fail("write", err);
}

static void end(struct unfinished_blob *upload)
{
    AUTO_FD int folder = open_tenant(upload->store, upload->tenant, &(struct error){0});
    if (folder >= 0)
        unlinkat(folder, upload->id, 0);
    fd_release(&upload->fd);
}

const struct blob_backend folder_backend = {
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
