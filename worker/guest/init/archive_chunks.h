/* Reads files into an archive's chunks, and sends those that the worker lacks. A file that may have
 * changed as it was read is read again, and is reported as unsettled if the two differ. */
#pragma once

#include "guest/init/archive_output.h"
#include "guest/init/file_stamps.h"

/* A larger file has chunks of its own, each for this much of it. */
#define FILE_PIECE_BYTES (512 * KIB)
/* The rest of a chunk is for files that grow before they are read. */
#define MAX_PLANNED_BYTES (768 * KIB)

struct chunk_maker {
    struct frame_stream *worker;
    struct stamp_survey survey;
    struct buf known; /* The keys from ARCHIVE_KNOWN. */
    struct buf chunk;
    size_t bytes_read; /* In all, to tell how much work has been done. */
};

/* The most that a file of this size adds to a chunk, besides its own record. */
size_t chunk_bytes_for_content(uint64_t size);
/* `plan` has the chunk's records, with its stamp in place of each file's content. */
void chunk_send_planned(struct chunk_maker *maker, struct span plan);

/* Set the first four members, and zero the rest. */
struct large_file {
    int fd;
    enum archive_root root;
    char path[PATH_MAX];
    struct stat status;

    uint64_t offset;
    bool is_checking, has_read, has_skipped;
    struct digest sum, first_sum;
};

/* Deals with one piece, and closes the file after the last. */
void chunk_send_piece(struct chunk_maker *maker, struct large_file *file);

struct record_head record_head_of(enum record_kind kind, enum archive_root root,
                                  const struct stat *status);
