#include "batch/reorder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MEMORY_BYTES (8 * MIB)
/* Past this no job starts; those in flight may still add to it. */
#define SPOOL_BYTES ((off_t)1 << 30)

struct held {
    bool present;
    size_t note_len, len;
    char *bytes; /* The note and then the result, or NULL if they are in the spool. */
    off_t offset;
};

struct reorder {
    uint64_t next;
    char *taken;
    size_t memory_bytes, spooled;
    int spool;
    off_t spool_end;
    struct held ring[REORDER_WINDOW];
};

struct reorder *reorder_create(void)
{
    struct reorder *reorder = must_alloc(sizeof *reorder);
    reorder->spool = -1;
    return reorder;
}

void reorder_free(struct reorder *reorder)
{
    if (!reorder)
        return;
    for (size_t i = 0; i < REORDER_WINDOW; i++)
        free(reorder->ring[i].bytes);
    free(reorder->taken);
    fd_release(&reorder->spool);
    free(reorder);
}

bool reorder_has_room(const struct reorder *reorder, uint64_t position)
{
    return position - reorder->next < REORDER_WINDOW && reorder->spool_end < SPOOL_BYTES;
}

static const char *spool_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static bool report_spool(struct error *err)
{
    return error_set(err, ERR_SYSTEM,
                     "cannot keep early results in %s: %s; make room there, or set TMPDIR",
                     spool_folder(), strerror(errno));
}

static bool open_spool(struct reorder *reorder)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/sandq-results.XXXXXX", spool_folder());
    reorder->spool = mkostemp(path, O_CLOEXEC | O_APPEND);
    return reorder->spool >= 0 && unlink(path) == 0;
}

static char *join(struct span note, struct span result)
{
    char *bytes = must_alloc(note.len + result.len + 1);
    memcpy(mempcpy(bytes, note.data ?: "", note.len), result.data ?: "", result.len);
    return bytes;
}

bool reorder_put(struct reorder *reorder, uint64_t position, struct span note, struct span result,
                 struct error *err)
{
    struct held held = {true, note.len, note.len + result.len, .offset = reorder->spool_end};
    if (position == reorder->next || reorder->memory_bytes + held.len <= MEMORY_BYTES) {
        held.bytes = join(note, result);
        reorder->memory_bytes += held.len;
    } else if ((reorder->spool >= 0 || open_spool(reorder)) && fd_write_all(reorder->spool, note) &&
               fd_write_all(reorder->spool, result)) {
        reorder->spool_end += (off_t)held.len;
        reorder->spooled++;
    } else {
        return report_spool(err);
    }
    reorder->ring[position % REORDER_WINDOW] = held;
    return true;
}

bool reorder_has_next(const struct reorder *reorder)
{
    return reorder->ring[reorder->next % REORDER_WINDOW].present;
}

static bool unspool(struct reorder *reorder, const struct held *held)
{
    errno = EIO; /* For a short read. */
    if (pread(reorder->spool, reorder->taken, held->len, held->offset) != (ssize_t)held->len)
        return false;
    if (--reorder->spooled)
        return true;
    reorder->spool_end = 0;
    return ftruncate(reorder->spool, 0) == 0;
}

bool reorder_take(struct reorder *reorder, struct span *note, struct span *result,
                  struct error *err)
{
    struct held *slot = &reorder->ring[reorder->next++ % REORDER_WINDOW];
    struct held held = *slot;
    *slot = (struct held){0};
    free(reorder->taken);
    reorder->taken = held.bytes ?: must_alloc(held.len + 1);
    *note = (struct span){reorder->taken, held.note_len};
    *result = (struct span){reorder->taken + held.note_len, held.len - held.note_len};
    if (!held.bytes)
        return unspool(reorder, &held) || report_spool(err);
    reorder->memory_bytes -= held.len;
    return true;
}
