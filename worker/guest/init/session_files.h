/* A session's file operations. One that fails says why on stderr, in a report whose status is not
 * 0, and the session goes on. */
#pragma once

#include "guest/init/init.h"

/* Start with {.fd = -1}, and `files`. */
struct upload {
    int fd;
    bool is_users; /* Not the kernel's own. */
    struct inventory *files;
    char path[MAX_FILE_PATH + 1];
    struct error failure; /* The first since the last report. Later files are not written. */
};

/* For a FRAME_FILE, also one with a turn's code, stdin or input, and for a FRAME_DATA. */
void session_files_begin_file(struct upload *upload, struct frame *frame);
void session_files_add_data(struct upload *upload, struct span bytes);
/* Returns whether all that has come was written. */
bool session_files_end_upload(struct upload *upload, struct init *init, struct run *run);

void session_files_read(struct init *init, struct run *run);
void session_files_list(struct init *init, struct run *run);

/* Reports the run as refused, for this reason. */
void session_files_refuse(struct init *init, struct run *run, const struct error *why);
