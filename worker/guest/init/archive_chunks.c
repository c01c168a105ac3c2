#include "guest/init/archive_chunks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guest/init/archive_paths.h"

#define BLOCK_BYTES (4 * KIB)
/* Opening a file takes about as long as reading this much. */
#define OPEN_COST_BYTES (8 * KIB)

struct record_head record_head_of(enum record_kind kind, enum archive_root root,
                                  const struct stat *status)
{
    return (struct record_head){.kind = (uint8_t)kind,
                                .root = (uint8_t)root,
                                .mode = status->st_mode & ALLPERMS,
                                .modified_s = status->st_mtim.tv_sec,
                                .modified_ns = (uint32_t)status->st_mtim.tv_nsec,
                                .position = kind == RECORD_FILE ? (uint64_t)status->st_size : 0};
}

size_t chunk_bytes_for_content(uint64_t size)
{
    return size > FILE_PIECE_BYTES ? 0
                                   : size + (size / BLOCK_BYTES + 1) * sizeof(struct record_head);
}

static bool is_known(const struct chunk_maker *maker, struct digest key)
{
    return !digest_is_zero(key) &&
           bsearch(&key, buf_text(&maker->known), maker->known.len / sizeof key, sizeof key,
                   digest_compare);
}

static void announce(const struct chunk_maker *maker, struct digest stamp, struct digest digest)
{
    archive_send(maker->worker,
                 (struct archive_message){.op = ARCHIVE_CHUNK, .stamp = stamp, .digest = digest},
                 (struct span){0});
}

static void send_chunk(const struct chunk_maker *maker, struct digest stamp, struct digest digest)
{
    struct span rest = is_known(maker, digest) ? (struct span){0} : buf_span(&maker->chunk);
    while (rest.len)
        archive_send(maker->worker, (struct archive_message){.op = ARCHIVE_BYTES},
                     span_take(&rest, MIN(rest.len, FRAME_CHUNK)));
    announce(maker, stamp, digest);
}

/* How many bytes at the front lie in blocks that are all zeros, or in blocks that are not. */
static size_t measure_run(struct span bytes, bool of_zeros)
{
    static const char zeros[BLOCK_BYTES];
    size_t len = 0;
    while (len < bytes.len &&
           (memcmp(bytes.data + len, zeros, MIN(BLOCK_BYTES, bytes.len - len)) == 0) == of_zeros)
        len += BLOCK_BYTES;
    return MIN(len, bytes.len);
}

static void add_data(struct buf *chunk, uint64_t offset, struct span bytes, bool is_sparse)
{
    while (bytes.len) {
        offset += span_take(&bytes, is_sparse ? measure_run(bytes, true) : 0).len;
        struct span data = span_take(&bytes, is_sparse ? measure_run(bytes, false) : bytes.len);
        if (data.len)
            archive_add(chunk,
                        (struct archive_record){.head = {.kind = RECORD_DATA, .position = offset},
                                                .data = data});
        offset += data.len;
    }
}

/* False if the file has shrunk. */
static bool add_range(struct chunk_maker *maker, int fd, const struct stat *status, uint64_t from,
                      uint64_t to)
{
    static char block[FRAME_CHUNK];
    maker->bytes_read += to - from;
    for (uint64_t offset = from; offset < to; offset += sizeof block) {
        size_t len = MIN(sizeof block, to - offset);
        ssize_t got = pread(fd, block, len, (off_t)offset);
        add_data(&maker->chunk, offset, (struct span){block, (size_t)MAX(got, 0)},
                 status->st_blocks * 512 < status->st_size);
        if (got != (ssize_t)len)
            return false;
    }
    return true;
}

static bool may_have_changed(const struct chunk_maker *maker, int fd, const struct stat *before)
{
    struct stat now;
    if (fstat(fd, &now) != 0)
        return true;
    struct file_stamp stamp = file_stamp_of(&now);
    return stamp.changed_ns != file_stamp_of(before).changed_ns ||
           stamp_may_hide_change(&maker->survey, &stamp);
}

/* Seeking for data waits for a write that is under way, which has set the file's times already. */
static off_t seek_data(int fd, uint64_t offset)
{
    off_t found = lseek(fd, (off_t)offset, SEEK_DATA);
    return found < 0 && errno != ENXIO ? (off_t)offset : found;
}

static struct digest digest_from(const struct buf *chunk, size_t start)
{
    return digest_of((struct span){buf_text(chunk) + start, chunk->len - start});
}

/* Returns whether it has settled. One that has only been added to has. */
static bool add_content(struct chunk_maker *maker, int fd, const struct stat *status)
{
    size_t start = maker->chunk.len;
    seek_data(fd, 0);
    if (!add_range(maker, fd, status, 0, (uint64_t)status->st_size))
        return false;
    if (!may_have_changed(maker, fd, status))
        return true;
    struct digest first = digest_from(&maker->chunk, start);
    buf_truncate(&maker->chunk, start);
    if (!add_range(maker, fd, status, 0, (uint64_t)status->st_size))
        return false;
    struct digest second = digest_from(&maker->chunk, start);
    return digest_compare(&first, &second) == 0;
}

/* False if the file has grown by more than `room`. It is then cut to the size that was planned. */
static bool take_room(struct stat *status, const struct file_stamp *planned, size_t *room)
{
    size_t planned_bytes = chunk_bytes_for_content((uint64_t)planned->size);
    size_t bytes = chunk_bytes_for_content((uint64_t)status->st_size);
    if (bytes == 0 || bytes > planned_bytes + *room) {
        status->st_size = planned->size;
        return false;
    }
    *room = *room + planned_bytes - bytes;
    return true;
}

/* Returns whether the file was as planned. */
static bool add_small_file(struct chunk_maker *maker, const struct archive_record *record,
                           const struct file_stamp *planned, size_t *room)
{
    enum archive_root root = record->head.root;
    struct stat status;
    maker->bytes_read += OPEN_COST_BYTES;
    AUTO_FD int fd = archive_open(root, record->path, &status);
    if (fd < 0 || !S_ISREG(status.st_mode)) {
        bool is_gone = fd < 0 && errno == ENOENT;
        /* Its other names are links to this one. */
        if (!is_gone || planned->links > 1)
            archive_send_note(maker->worker, is_gone ? ARCHIVE_UNSETTLED : ARCHIVE_LEFT_OUT, root,
                              record->path);
        return false;
    }
    struct file_stamp found = file_stamp_of(&status);
    bool fits = take_room(&status, planned, room);
    archive_add(&maker->chunk,
                (struct archive_record){.head = record_head_of(RECORD_FILE, root, &status),
                                        .path = record->path});
    bool has_settled = add_content(maker, fd, &status) && fits;
    if (!has_settled)
        archive_send_note(maker->worker, ARCHIVE_UNSETTLED, root, record->path);
    return has_settled && memcmp(&found, planned, sizeof found) == 0;
}

/* False if the record is not that of a file whose content belongs in this chunk. */
static bool read_planned_stamp(const struct archive_record *record, struct file_stamp *stamp)
{
    if (record->head.kind != RECORD_FILE || record->data.len != sizeof *stamp)
        return false;
    memcpy(stamp, record->data.data, sizeof *stamp);
    return true;
}

static struct digest stamp_plan(const struct chunk_maker *maker, struct span plan)
{
    struct archive_record record;
    struct file_stamp stamp;
    for (struct span rest = plan; archive_take(&rest, &record);)
        if (read_planned_stamp(&record, &stamp) && !stamp_vouches(&maker->survey, &stamp))
            return (struct digest){0};
    return digest_of(plan);
}

void chunk_send_planned(struct chunk_maker *maker, struct span plan)
{
    struct digest stamp = stamp_plan(maker, plan);
    if (is_known(maker, stamp)) {
        announce(maker, stamp, (struct digest){0});
        return;
    }
    buf_truncate(&maker->chunk, 0);
    size_t room = MAX_CHUNK_BYTES - MAX_PLANNED_BYTES;
    struct file_stamp planned;
    for (struct archive_record record; archive_take(&plan, &record);) {
        if (!read_planned_stamp(&record, &planned))
            archive_add(&maker->chunk, record);
        else if (!add_small_file(maker, &record, &planned, &room))
            stamp = (struct digest){0};
    }
    if (maker->chunk.len)
        send_chunk(maker, stamp, digest_from(&maker->chunk, 0));
}

static struct digest stamp_piece(const struct chunk_maker *maker, const struct large_file *file)
{
    struct {
        struct file_stamp stamp;
        uint64_t offset;
    } piece = {.stamp = file_stamp_of(&file->status), .offset = file->offset};
    return stamp_vouches(&maker->survey, &piece.stamp) ? digest_of(SPAN_OF_STRUCT(piece))
                                                       : (struct digest){0};
}

static void read_piece(struct chunk_maker *maker, struct large_file *file)
{
    struct digest stamp = stamp_piece(maker, file);
    if (!file->is_checking && is_known(maker, stamp)) {
        file->has_skipped = true;
        announce(maker, stamp, (struct digest){0});
        return;
    }
    buf_truncate(&maker->chunk, 0);
    uint64_t end = MIN(file->offset + FILE_PIECE_BYTES, (uint64_t)file->status.st_size);
    add_range(maker, file->fd, &file->status, file->offset, end);
    struct digest both[] = {file->sum, digest_from(&maker->chunk, 0)};
    file->sum = digest_of(SPAN_OF_STRUCT(both));
    file->has_read = true;
    if (!file->is_checking && maker->chunk.len)
        send_chunk(maker, stamp, both[1]);
}

static bool has_shrunk(const struct large_file *file)
{
    struct stat now;
    return fstat(file->fd, &now) != 0 || now.st_size < file->status.st_size;
}

static void end_reading(struct chunk_maker *maker, struct large_file *file)
{
    bool has_settled = !has_shrunk(file);
    if (file->is_checking) {
        has_settled &= digest_compare(&file->sum, &file->first_sum) == 0;
    } else if (has_settled && file->has_read && may_have_changed(maker, file->fd, &file->status)) {
        has_settled = false;
        if (!file->has_skipped) {
            file->is_checking = true;
            file->first_sum = file->sum;
            file->sum = (struct digest){0};
            file->offset = 0;
            return;
        }
    }
    if (!has_settled)
        archive_send_note(maker->worker, ARCHIVE_UNSETTLED, file->root, file->path);
    fd_release(&file->fd);
}

void chunk_send_piece(struct chunk_maker *maker, struct large_file *file)
{
    off_t data = seek_data(file->fd, file->offset);
    if (data < 0 || data >= file->status.st_size) {
        end_reading(maker, file);
        return;
    }
    file->offset = (uint64_t)data - (uint64_t)data % FILE_PIECE_BYTES;
    read_piece(maker, file);
    file->offset += FILE_PIECE_BYTES;
}
