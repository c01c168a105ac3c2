#include "sandbox/volumes.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/crypto.h"
#include "common/embedded.h"
#include "common/thread.h"
#include "guest/layout.h"

#define GUEST_PREFIX "guest/"
#define FILLING_FOLDER "/.sandq-filling"

enum { STALE_LOCK_MS = 20000, LOCK_RETRY_MS = 50 };

struct volumes {
    struct docker *docker;
    struct owner owner;
    char guest_name[CONTAINER_NAME_SIZE];
    pthread_mutex_t mutex;
    struct buf complete; /* The names known to be complete, run together. */
};

struct volumes *volumes_create(struct docker *docker, struct owner owner)
{
    struct volumes *volumes = must_alloc(sizeof *volumes);
    *volumes = (struct volumes){docker, owner, "", PTHREAD_MUTEX_INITIALIZER, {.max = 4 * KIB}};
    struct sha256 *hash = sha256_begin();
    for (const struct embedded_file *file = embedded_files; file->name; file++) {
        if (starts_with(file->name, GUEST_PREFIX)) {
            sha256_add_piece(hash, span_of(file->name));
            sha256_add_piece(hash, file->content);
        }
    }
    char hex[SHA256_HEX_SIZE];
    sha256_end_hex(hash, hex);
    text_format(volumes->guest_name, sizeof volumes->guest_name, "sandq-guest-%.20s", hex);
    return volumes;
}

void volumes_free(struct volumes *volumes)
{
    if (volumes)
        buf_free(&volumes->complete);
    free(volumes);
}

bool volumes_is_filling(struct volumes *volumes)
{
    return pthread_mutex_trylock(&volumes->mutex) != 0 ||
           pthread_mutex_unlock(&volumes->mutex) != 0;
}

void volumes_doubt(struct volumes *volumes)
{
    HOLD(&volumes->mutex);
    buf_truncate(&volumes->complete, 0);
}

static la_ssize_t write_to_buf(struct archive *tar, void *out, const void *bytes, size_t len)
{
    (void)tar;
    return buf_add(out, bytes, len) ? (la_ssize_t)len : -1;
}

/* Packs the files whose names have the prefix, without it. */
static bool pack(const struct embedded_file *files, const char *prefix, struct buf *out,
                 struct error *err)
{
    struct archive *tar = archive_write_new();
    archive_write_set_format_ustar(tar);
    bool ok = archive_write_open(tar, out, NULL, write_to_buf, NULL) == ARCHIVE_OK;
    for (; ok && files->name; files++) {
        if (!starts_with(files->name, prefix))
            continue;
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, files->name + strlen(prefix));
        archive_entry_set_size(entry, (la_int64_t)files->content.len);
        archive_entry_set_mode(entry, AE_IFREG | 0555);
        ok = archive_write_header(tar, entry) == ARCHIVE_OK &&
             archive_write_data(tar, files->content.data, files->content.len) >= 0;
        archive_entry_free(entry);
    }
    ok = archive_write_free(tar) == ARCHIVE_OK && ok;
    return ok || error_set(err, ERR_SYSTEM, "cannot pack sandq's files");
}

struct filling {
    const char *volume, *image_id;
    const char *tool_path; /* NULL for the guest's files. */
};

/* A container that never starts gives access to the volume. Its name, which only one container
 * can have, is the lock between workers. */
static bool take_lock(const struct volumes *volumes, const struct filling *filling,
                      struct error *err)
{
    struct container_spec holder = {
        .name = filling->volume,
        .image = filling->image_id,
        .program = "/never-started",
        .owner = volumes->owner,
        .volumes = &(struct volume_mount){filling->volume, FILLING_FOLDER, .writable = true},
        .volume_count = 1,
    };
    int64_t stale_ms = clock_ms() + STALE_LOCK_MS;
    while (!docker_create(volumes->docker, &holder, err)) {
        int64_t now_ms = clock_ms();
        if (err->code != ERR_CONFLICT || now_ms > stale_ms + STALE_LOCK_MS)
            return false;
        /* Its worker died while it held the lock. */
        if (now_ms > stale_ms && !docker_remove(volumes->docker, holder.name, err))
            return false;
        clock_sleep_ms(LOCK_RETRY_MS);
    }
    return true;
}

/* An upload is not atomic, so a marker goes last and a marked volume is never written again. */
static bool fill_unless_marked(struct docker *docker, const struct filling *filling,
                               struct error *err)
{
    static const struct embedded_file marker[] = {{COMPLETE_MARK, {"", 0}}, {0}};
    const char *holder = filling->volume;
    if (docker_download(docker, holder, FILLING_FOLDER "/" COMPLETE_MARK, NULL, err))
        return true;
    if (err->code != ERR_NOT_FOUND)
        return false;
    AUTO_BUF struct buf content = {.max = 128 * MIB};
    AUTO_BUF struct buf mark = {.max = MIB};
    return (filling->tool_path ? docker_download(docker, holder, filling->tool_path, &content, err)
                               : pack(embedded_files, GUEST_PREFIX, &content, err)) &&
           docker_upload(docker, holder, FILLING_FOLDER, buf_span(&content), err) &&
           pack(marker, "", &mark, err) &&
           docker_upload(docker, holder, FILLING_FOLDER, buf_span(&mark), err);
}

static bool ensure(struct volumes *volumes, const struct filling *filling, struct error *err)
{
    HOLD(&volumes->mutex);
    if (strstr(buf_text(&volumes->complete), filling->volume))
        return true;
    if (!take_lock(volumes, filling, err)) {
        err->code = err->code == ERR_CONFLICT ? ERR_SYSTEM : err->code;
        return error_wrap(err, "cannot prepare the volume %s", filling->volume);
    }
    bool filled = fill_unless_marked(volumes->docker, filling, err);
    if (!docker_remove(volumes->docker, filling->volume, err) || !filled)
        return error_wrap(err, "cannot fill the volume %s", filling->volume);
    buf_add_rolling(&volumes->complete, span_of(filling->volume));
    return true;
}

bool volumes_guest(struct volumes *volumes, const char *image_id, char name[CONTAINER_NAME_SIZE],
                   struct error *err)
{
    text_format(name, CONTAINER_NAME_SIZE, "%s", volumes->guest_name);
    return ensure(volumes, &(struct filling){name, image_id, NULL}, err);
}

bool volumes_tool(struct volumes *volumes, const char *image_id, const char *path,
                  char name[CONTAINER_NAME_SIZE], struct error *err)
{
    struct sha256 *hash = sha256_begin();
    sha256_add_piece(hash, span_of(image_id));
    sha256_add_piece(hash, span_of(path));
    char hex[SHA256_HEX_SIZE];
    sha256_end_hex(hash, hex);
    text_format(name, CONTAINER_NAME_SIZE, "sandq-tool-%.20s", hex);
    return ensure(volumes, &(struct filling){name, image_id, path}, err);
}
