/* Serves the side calls that move a session's files. guest/archive.h has the exchange. */
#pragma once

#include "guest/init/archive_pack.h"
#include "guest/init/archive_unpack.h"

/* Start with {0}. */
struct archive_call {
    struct archive_packer *packer;
    struct archive_unpacker *unpacker;
};

/* Returns whether it may have changed a file's status. */
bool archive_call_handle(struct archive_call *call, struct init *init, bool turn_runs,
                         struct frame *frame);
void archive_call_end(struct archive_call *call);
