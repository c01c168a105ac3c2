/* Writes and reads a session's files. An operation that fails says why on stderr, in a report whose
 * status is not 0, and the session goes on. */
#pragma once

#include "guest/init/init.h"
#include "guest/init/safe_open.h"

/* Start with {.fd = -1}, and `files`. */
struct upload {
    int fd;
    struct inventory *files;
    char path[MAX_FILE_PATH + 1];
    struct checked_path place; /* Its folder is not open. All 0 for one of the kernel's files. */
    /* The errno of the first failure since the last report. Later files are not written. */
    int failure;
    const char *failed_action;
};

/* For a FRAME_FILE, also one with a turn's code, stdin or input, and for a FRAME_DATA. */
void session_files_begin_file(struct upload *upload, struct frame *frame);
void session_files_add_data(struct upload *upload, struct span bytes);
/* Returns whether all that has come was written. */
bool session_files_end_upload(struct upload *upload, struct init *init, struct run *run);

void session_files_read(struct init *init, struct run *run);

/* Each reports the run as refused: for this reason, or for an errno as file_errors.h has them. */
void session_files_refuse(struct init *init, struct run *run, const struct error *why);
void session_files_fail(struct init *init, struct run *run, const char *action, const char *path,
                        int error);
