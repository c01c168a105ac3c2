#include "guest/init/archive_pack.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>

#include "guest/init/archive_chunks.h"
#include "guest/init/archive_walk.h"

#define USUAL_CHUNK_BYTES (256 * KIB)
/* An entry counts as this much more than it takes, which bounds how many a chunk has. */
#define ENTRY_WEIGHT KIB
#define MAX_LINK_BYTES (32 * MIB)
/* A page ends after so many steps, or once it has read this much. Two then fit in a call's buffer.
 */
enum { PAGE_STEPS = 512, PROCESS_STEPS = 64 };
#define PAGE_BYTES (256 * KIB)

struct archive_packer {
    struct chunk_maker maker;
    bool has_surveyed;
    struct archive_walk walk;
    struct buf plan;
    size_t planned_bytes;
    struct large_file large; /* Its `fd` is -1 unless its pieces are next. */
    void *first_names;       /* A search tree of the files that have several names. */
    size_t link_bytes;
};

struct first_name {
    uint64_t inode, root;
    char path[];
};

static uint64_t measure_files(void)
{
    uint64_t bytes = 0;
    for (enum archive_root root = 0; root < ARCHIVE_ROOTS; root++) {
        struct statfs usage;
        if (fstatfs(folder_fd(archive_root_folder(root)), &usage) == 0)
            bytes += (usage.f_blocks - usage.f_bfree) * (uint64_t)usage.f_bsize;
    }
    return bytes;
}

struct archive_packer *archive_pack_begin(struct frame_stream *worker, uint64_t max_bytes,
                                          struct error *err)
{
    uint64_t bytes = measure_files();
    if (bytes > max_bytes) {
        error_format(err, ERR_TOO_LARGE, "its files take %" PRIu64 " MiB", howmany(bytes, MIB));
        return NULL;
    }
    struct archive_packer *packer = must_alloc(sizeof *packer);
    packer->maker = (struct chunk_maker){.worker = worker,
                                         .survey = stamp_survey_begin(),
                                         .known.max = MAX_KNOWN_KEYS * sizeof(struct digest),
                                         .chunk.max = MAX_CHUNK_BYTES};
    packer->plan.max = MAX_CHUNK_BYTES;
    packer->large.fd = -1;
    return packer;
}

void archive_pack_add_known(struct archive_packer *packer, struct span keys)
{
    buf_add_span(&packer->maker.known, keys);
}

static void end_chunk(struct archive_packer *packer)
{
    if (packer->plan.len)
        chunk_send_planned(&packer->maker, buf_span(&packer->plan));
    buf_truncate(&packer->plan, 0);
    packer->planned_bytes = 0;
}

/* An entry ends its chunk by a chance that follows its size, and that its path decides. So files
 * that come, go or grow move only the cuts beside them. */
static void plan(struct archive_packer *packer, enum record_kind kind, struct span data)
{
    const struct archive_walk *walk = &packer->walk;
    struct record_head head = record_head_of(kind, walk->root, &walk->status);
    /* A folder gets its mode and time only at its end. Here they would change one more chunk. */
    if (kind == RECORD_FOLDER)
        head = (struct record_head){.kind = head.kind, .root = head.root};
    size_t bytes = ENTRY_WEIGHT + strlen(walk->path) + data.len +
                   (kind == RECORD_FILE ? chunk_bytes_for_content(head.position) : 0);
    if (packer->planned_bytes + bytes > MAX_PLANNED_BYTES)
        end_chunk(packer);
    archive_add(&packer->plan,
                (struct archive_record){.head = head, .path = walk->path, .data = data});
    packer->planned_bytes += bytes;
    if (digest_of(span_of(walk->path)).words[kind == RECORD_FOLDER] % USUAL_CHUNK_BYTES < bytes)
        end_chunk(packer);
}

static struct span with_nul(const char *text)
{
    return (struct span){text, strlen(text) + 1};
}

static void leave_out(const struct archive_packer *packer)
{
    archive_send_note(packer->maker.worker, ARCHIVE_LEFT_OUT, packer->walk.root, packer->walk.path);
}

static int compare_inodes(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct first_name));
}

static const char *find_first_name(const struct archive_packer *packer)
{
    struct first_name key = {.inode = packer->walk.status.st_ino, .root = packer->walk.root};
    void *found = tfind(&key, &packer->first_names, compare_inodes);
    return found ? (*(struct first_name **)found)->path : NULL;
}

static void note_first_name(struct archive_packer *packer)
{
    struct span path = with_nul(packer->walk.path);
    struct first_name *name = must_alloc(sizeof *name + path.len);
    *name = (struct first_name){.inode = packer->walk.status.st_ino, .root = packer->walk.root};
    memcpy(name->path, path.data, path.len);
    packer->link_bytes += sizeof *name + path.len;
    void *node = tsearch(name, &packer->first_names, compare_inodes);
    if (!node || *(struct first_name **)node != name)
        free(name);
}

/* It stays open, so that its pieces are of the file that its record describes. */
static bool open_large_file(struct archive_packer *packer)
{
    struct archive_walk *walk = &packer->walk;
    int fd = archive_open(walk->root, walk->path, &walk->status);
    if (fd < 0 || !S_ISREG(walk->status.st_mode) ||
        (uint64_t)walk->status.st_size > MAX_RECORD_POSITION) {
        if (fd >= 0 || errno != ENOENT)
            leave_out(packer);
        fd_release(&fd);
        return false;
    }
    packer->large = (struct large_file){.fd = fd, .root = walk->root, .status = walk->status};
    memcpy(packer->large.path, walk->path, sizeof walk->path);
    return true;
}

static void plan_file(struct archive_packer *packer)
{
    const struct stat *status = &packer->walk.status;
    const char *first_name = status->st_nlink > 1 ? find_first_name(packer) : NULL;
    if (first_name) {
        plan(packer, RECORD_HARD_LINK, with_nul(first_name));
        return;
    }
    if ((uint64_t)status->st_size <= FILE_PIECE_BYTES) {
        struct file_stamp stamp = file_stamp_of(status);
        plan(packer, RECORD_FILE, SPAN_OF_STRUCT(stamp));
    } else if (open_large_file(packer)) {
        plan(packer, RECORD_FILE, (struct span){0});
        end_chunk(packer);
    } else {
        return;
    }
    if (status->st_nlink > 1)
        note_first_name(packer);
}

static void plan_entry(struct archive_packer *packer)
{
    static char target[PATH_MAX];
    const struct archive_walk *walk = &packer->walk;
    mode_t mode = walk->status.st_mode;
    if (S_ISDIR(mode))
        plan(packer, RECORD_FOLDER, (struct span){0});
    else if (S_ISREG(mode))
        plan_file(packer);
    else if (S_ISLNK(mode) && archive_read_link(walk->root, walk->path, target))
        plan(packer, RECORD_SYMLINK, with_nul(target));
    else
        leave_out(packer);
}

static bool walk_on(struct archive_packer *packer, bool *done, struct error *err)
{
    enum walk_event event = archive_walk_next(&packer->walk);
    if (event == WALK_TOO_LARGE || packer->link_bytes > MAX_LINK_BYTES)
        return error_set(err, ERR_TOO_LARGE, "its files have too many names");
    if (event == WALK_ENTRY)
        plan_entry(packer);
    else if (event == WALK_FOLDER_END)
        plan(packer, RECORD_FOLDER_END, (struct span){0});
    else if (event == WALK_LEFT_OUT)
        leave_out(packer);
    else if (event == WALK_END)
        end_chunk(packer);
    *done = event == WALK_END;
    return true;
}

bool archive_pack_page(struct archive_packer *packer, bool *done, struct error *err)
{
    struct chunk_maker *maker = &packer->maker;
    size_t last_byte = maker->bytes_read + PAGE_BYTES;
    for (int steps = 0; steps < PAGE_STEPS && maker->bytes_read < last_byte && !*done; steps++) {
        if (!packer->has_surveyed) {
            packer->has_surveyed = !stamp_survey_continue(&maker->survey);
            steps += PROCESS_STEPS;
        } else if (packer->large.fd >= 0) {
            chunk_send_piece(maker, &packer->large);
        } else if (!walk_on(packer, done, err)) {
            return false;
        }
    }
    return true;
}

void archive_pack_free(struct archive_packer *packer)
{
    if (!packer)
        return;
    stamp_survey_free(&packer->maker.survey);
    buf_free(&packer->maker.known);
    buf_free(&packer->maker.chunk);
    archive_walk_free(&packer->walk);
    buf_free(&packer->plan);
    fd_release(&packer->large.fd);
    tdestroy(packer->first_names, free);
    free(packer);
}
