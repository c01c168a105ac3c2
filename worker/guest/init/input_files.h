/* Puts a job's files in place as they arrive, and remembers them, to tell later what changed. */
#pragma once

#include "guest/frame.h"
#include "guest/init/inventory.h"

struct stage {
    struct buf stdin_bytes;
    bool has_stdin_file;
    struct inventory files; /* Also those of a session. */
    struct file_header file;
    char path[MAX_FILE_PATH + 1];
    uint64_t missing_bytes;
    int fd;
};

struct stage stage_create(void);
/* For a FRAME_FILE and a FRAME_DATA. */
MUST_CHECK bool stage_begin_file(struct stage *stage, struct frame *frame, struct error *err);
MUST_CHECK bool stage_add_data(struct stage *stage, struct span bytes, struct error *err);

void stage_forget(struct stage *stage);
