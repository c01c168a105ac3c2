/* Describes a session's files, for RUN_LIST and RUN_STAT. */
#pragma once

#include "guest/init/init.h"

/* The arguments are the path, and perhaps the entry after which to begin. */
void file_listing_list(struct init *init, struct run *run);
void file_listing_stat(struct init *init, struct run *run);

/* Sends the entry of a file, and not of what it links to. Call it as the job's user. On failure
 * errno says why. */
MUST_CHECK bool file_listing_send(struct frame_stream *worker, const char *path);
