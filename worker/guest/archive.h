/* A session's files as a checkpoint holds them, and how they travel. Only init unpacks one.
 *
 * It is a row of records in the order of their paths, cut into chunks between records. A cut
 * depends only on the files near it, so a change to one file leaves the other chunks as they were.
 * Checkpoints outlive a build, so a change to the records needs a new MANIFEST_VERSION.
 *
 * Each side call is one of these, in frames of the type FRAME_ARCHIVE:
 *
 *   worker: PACK KNOWN* NEXT                                NEXT ...
 *   init:                    (BYTES* CHUNK | a note)* PAGE  ...      DONE
 *
 *   worker: UNPACK (BYTES* CHUNK)* DONE
 *   init:          a note*              DONE
 *
 * init may send FAILED at any point, and then ignores the rest. */
#pragma once

#include <limits.h>

#include "guest/digest.h"
#include "guest/frame.h"

#define MAX_CHUNK_BYTES MIB
#define MAX_RECORD_POSITION (INT64_MAX - MAX_CHUNK_BYTES)
enum { MAX_CHUNKS = 65536, MAX_KNOWN_KEYS = 4 * MAX_CHUNKS };

enum archive_op {
    ARCHIVE_PACK, /* `number` is the most that the files may take. */
    ARCHIVE_UNPACK,
    ARCHIVE_KNOWN, /* The stamps and digests of the chunks that the worker has, sorted. */
    ARCHIVE_NEXT,  /* Asks for a moment's work. */
    ARCHIVE_PAGE,
    ARCHIVE_BYTES,
    ARCHIVE_CHUNK,     /* With no bytes before it, the worker has it by its stamp or its digest. */
    ARCHIVE_LEFT_OUT,  /* A note: a path. */
    ARCHIVE_UNSETTLED, /* A note: the path of a file that changed as it was read. */
    ARCHIVE_DONE,
    ARCHIVE_FAILED, /* `number` is an enum error_code, and the message follows. */
};

struct archive_message {
    uint64_t op, number;
    struct digest stamp;  /* Of the status of a chunk's files. Zero if that could hide a change. */
    struct digest digest; /* Of its bytes. Zero if the stamp is known, and they were not read. */
};

enum archive_root { ROOT_WORK, ROOT_TMP, ROOT_HOME, ARCHIVE_ROOTS };

enum record_kind {
    RECORD_FOLDER,
    RECORD_FOLDER_END, /* After its entries, since its mode may forbid writing. */
    RECORD_FILE,       /* `position` is its size. What no DATA fills is a hole. */
    RECORD_DATA,       /* For the latest file, at `position`. It has no path. */
    RECORD_SYMLINK,    /* The data is its target. */
    RECORD_HARD_LINK,  /* The data is an earlier file's path. */
    RECORD_KINDS,
};

/* Little-endian. The path follows, and then the data. A path or a target includes its NUL. */
struct record_head {
    uint8_t kind, root;
    uint16_t path_len;
    uint32_t mode;
    uint32_t data_len;
    uint32_t modified_ns;
    int64_t modified_s;
    uint64_t position;
};

struct archive_record {
    struct record_head head; /* archive_add sets its lengths. */
    const char *path;        /* Within its root. */
    struct span data;
};

void archive_add(struct buf *chunk, struct archive_record record);
/* Takes the first record off the chunk. False if there is none, or it is malformed. */
MUST_CHECK bool archive_take(struct span *chunk, struct archive_record *record);
