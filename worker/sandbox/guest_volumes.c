#include "sandbox/guest_volumes.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/crypto.h"
#include "common/embedded.h"
#include "common/log.h"
#include "common/thread.h"
#include "guest/layout.h"

#define GUEST_PREFIX "guest/"
#define FILLING_FOLDER "/.sandq-filling"

enum { STALE_LOCK_MS = 20000, LOCK_TIMEOUT_MS = 3 * STALE_LOCK_MS, LOCK_RETRY_MS = 50 };

struct guest_volumes {
    struct docker *docker;
    struct owner owner;
    char guest_hash[SHA256_HEX_SIZE];
    pthread_mutex_t mutex;
    struct buf complete; /* The names known to be complete, run together. */
};

struct guest_volumes *guest_volumes_create(struct docker *docker, struct owner owner)
{
    struct guest_volumes *volumes = must_alloc(sizeof *volumes);
    *volumes = (struct guest_volumes){
        .docker = docker,
        .owner = owner,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .complete.max = MIB,
    };
    struct sha256 *hash = sha256_begin();
    for (const struct embedded_file *file = embedded_files; file->name; file++) {
        if (starts_with(file->name, GUEST_PREFIX)) {
            sha256_add_piece(hash, span_of(file->name));
            sha256_add_piece(hash, file->content);
        }
    }
    sha256_end_hex(hash, volumes->guest_hash);
    return volumes;
}

void guest_volumes_free(struct guest_volumes *volumes)
{
    if (volumes)
        buf_free(&volumes->complete);
    free(volumes);
}

bool guest_volumes_is_filling(struct guest_volumes *volumes)
{
    /* The mutex is held for as long as a volume is being filled. */
    if (pthread_mutex_trylock(&volumes->mutex) != 0)
        return true;
    pthread_mutex_unlock(&volumes->mutex);
    return false;
}

void guest_volumes_recheck(struct guest_volumes *volumes)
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
    if (archive_write_free(tar) != ARCHIVE_OK || !ok)
        return error_set(err, ERR_SYSTEM, "cannot pack sandq's files");
    return true;
}

struct volume_content {
    const char *kind, *hash, *image_id;
    const char *tool_path; /* NULL for the guest's files. */
};

/* The container that was last seen holding a lock, and since when. */
struct lock_holder {
    char id[CONTAINER_NAME_SIZE];
    int64_t since_ms;
};

/* One container that holds the lock for long has lost its worker. Several in turn have not.
 * Fails with ERR_CONFLICT if that container cannot be removed. */
static bool remove_if_stale(struct docker *docker, const char *name, struct lock_holder *holder,
                            struct error *err)
{
    struct lock_holder now = {.since_ms = clock_ms()};
    struct error cause = {0};
    if (!docker_find_id(docker, name, now.id, &cause) && cause.code == ERR_UNAVAILABLE) {
        *err = cause;
        return false;
    }
    if (!holder->since_ms || strcmp(now.id, holder->id) != 0)
        *holder = now;
    if (now.since_ms - holder->since_ms < STALE_LOCK_MS)
        return true;
    if (*holder->id && docker_remove(docker, holder->id, &cause))
        return true;
    return error_set(err, ERR_CONFLICT, "cannot remove the stale container %s: %s", name,
                     cause.message);
}

/* A container that never starts gives access to the volume. Its name, which only one container
 * can have, is the lock between workers. It is used by its id, so that a worker which has lost
 * the lock can neither write through its successor nor remove it. */
static bool take_lock(const struct guest_volumes *volumes, const char *volume, const char *image_id,
                      char id[CONTAINER_NAME_SIZE], struct error *err)
{
    struct container_spec lock = {
        .name = volume,
        .image = image_id,
        .program = "/never-started",
        .owner = volumes->owner,
        .volumes =
            &(struct volume_mount){.volume = volume, .path = FILLING_FOLDER, .writable = true},
        .volume_count = 1,
    };
    int64_t deadline_ms = clock_ms() + LOCK_TIMEOUT_MS;
    struct lock_holder holder = {0};
    while (!docker_create_with_id(volumes->docker, &lock, id, err)) {
        if (err->code != ERR_CONFLICT || clock_left_ms(deadline_ms) == 0 ||
            !remove_if_stale(volumes->docker, volume, &holder, err))
            return false;
        clock_sleep_ms(LOCK_RETRY_MS);
    }
    return true;
}

static bool fetch_content(struct docker *docker, const struct volume_content *content,
                          const char *holder, struct buf *tar, struct error *err)
{
    if (content->tool_path)
        return docker_download(docker, holder, content->tool_path, tar, err);
    return pack(embedded_files, GUEST_PREFIX, tar, err);
}

/* An upload is not atomic, so a marker goes last and a marked volume is never written again. */
static bool fill_unless_marked(struct docker *docker, const struct volume_content *content,
                               const char *holder, struct error *err)
{
    static const struct embedded_file marker[] = {{.name = COMPLETE_MARK, .content = {"", 0}}, {0}};
    if (docker_download(docker, holder, FILLING_FOLDER "/" COMPLETE_MARK, NULL, err))
        return true;
    if (err->code != ERR_NOT_FOUND)
        return false;
    AUTO_BUF struct buf tar = {.max = 128 * MIB};
    AUTO_BUF struct buf mark = {.max = MIB};
    return fetch_content(docker, content, holder, &tar, err) &&
           docker_upload(docker, holder, FILLING_FOLDER, buf_span(&tar), err) &&
           pack(marker, "", &mark, err) &&
           docker_upload(docker, holder, FILLING_FOLDER, buf_span(&mark), err);
}

/* ERR_CONFLICT if the volume's lock cannot be had. */
static bool lock_and_fill(struct guest_volumes *volumes, const struct volume_content *content,
                          const char *volume, struct error *err)
{
    char holder[CONTAINER_NAME_SIZE];
    if (!take_lock(volumes, volume, content->image_id, holder, err))
        return error_wrap(err, "cannot prepare the volume %s", volume);
    bool filled = fill_unless_marked(volumes->docker, content, holder, err);
    struct error cause = {0};
    if (!docker_remove(volumes->docker, holder, &cause) && cause.code != ERR_UNAVAILABLE)
        log_warn("cannot remove the container %s: %s", volume, cause.message);
    if (!filled)
        return error_wrap(err, "cannot fill the volume %s", volume);
    buf_add_rolling(&volumes->complete, span_of(volume));
    return true;
}

static bool is_complete(const struct guest_volumes *volumes, const char *name)
{
    return strstr(buf_text(&volumes->complete), name);
}

/* An engine can be left with a container that it cannot remove until it restarts. If that one
 * holds the lock, a spare volume, with a lock of its own, serves instead. */
static bool ensure_volume(struct guest_volumes *volumes, const struct volume_content *content,
                          char name[CONTAINER_NAME_SIZE], struct error *err)
{
    char spare[CONTAINER_NAME_SIZE];
    text_format(name, CONTAINER_NAME_SIZE, "sandq-%s-%.20s", content->kind, content->hash);
    text_format(spare, sizeof spare, "sandq-%s-spare-%.20s", content->kind, content->hash);
    HOLD(&volumes->mutex);
    bool has_spare = is_complete(volumes, spare);
    if (!has_spare) {
        if (is_complete(volumes, name) || lock_and_fill(volumes, content, name, err))
            return true;
        if (err->code != ERR_CONFLICT)
            return false;
        log_warn("%s. Using %s instead", err->message, spare);
    }
    text_format(name, CONTAINER_NAME_SIZE, "%s", spare);
    if (has_spare || lock_and_fill(volumes, content, name, err))
        return true;
    if (err->code == ERR_CONFLICT)
        err->code = ERR_SYSTEM; /* To the caller, a conflict is about the sandbox's own name. */
    return false;
}

bool guest_volumes_for_init(struct guest_volumes *volumes, const char *image_id,
                            char name[CONTAINER_NAME_SIZE], struct error *err)
{
    struct volume_content guest = {
        .kind = "guest", .hash = volumes->guest_hash, .image_id = image_id};
    return ensure_volume(volumes, &guest, name, err);
}

bool guest_volumes_for_tool(struct guest_volumes *volumes, const char *image_id, const char *path,
                            char name[CONTAINER_NAME_SIZE], struct error *err)
{
    struct sha256 *hash = sha256_begin();
    sha256_add_piece(hash, span_of(image_id));
    sha256_add_piece(hash, span_of(path));
    char hex[SHA256_HEX_SIZE];
    sha256_end_hex(hash, hex);
    struct volume_content tool = {
        .kind = "tool", .hash = hex, .image_id = image_id, .tool_path = path};
    return ensure_volume(volumes, &tool, name, err);
}
