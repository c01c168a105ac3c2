/* The worker's part of the calls that move a session's files. guest/archive.h has the exchange. */
#pragma once

#include "session/checkpoint_draft.h"

/* Adds the files' chunks to the draft, and to `not_kept` the paths that they lack, or that kept
 * changing as they were read. */
MUST_CHECK bool archive_save(struct checkpoint_draft *draft, struct not_kept *not_kept,
                             struct error *err);

struct archive_source {
    /* Gives the next chunk, valid until the next call, and none at the end. */
    bool (*read)(void *context, struct span *chunk, struct error *err);
    void *context;
    int cancel_fd;
};

/* For a new session. ERR_TOO_LARGE or ERR_NO_MEMORY if they do not fit, ERR_INVALID if they are
 * damaged, ERR_CONFLICT if it was cancelled, and otherwise the source's error or the container's.
 */
MUST_CHECK bool archive_load(struct session *session, const struct archive_source *source,
                             struct not_kept *not_kept, struct error *err);
