/* Sends init's part of an archive's call. guest/archive.h has the exchange. */
#pragma once

#include "guest/archive.h"
#include "guest/init/frame_stream.h"

void archive_send(struct frame_stream *worker, struct archive_message message, struct span bytes);
/* A note that names a file by its whole path. */
void archive_send_note(struct frame_stream *worker, enum archive_op op, enum archive_root root,
                       const char *path);
