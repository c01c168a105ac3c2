/* The settings of a session.open as a checkpoint keeps them, and the job that they make again. */
#pragma once

#include "job/job.h"

/* `from` names a session's automatic checkpoint by this and the run that opened the session. */
#define AUTOMATIC_CHECKPOINT_PREFIX "checkpoint:"
enum { AUTOMATIC_NAME_SIZE = 40 };
void automatic_checkpoint_name(int64_t session_run, char name[AUTOMATIC_NAME_SIZE]);

/* Fills `out` with an object: the message of a valid open, without its files and packages, and
 * without what says who sent it. */
void open_request_keep(struct span message, struct buf *out);

struct stored_open {
    struct span request; /* From open_request_keep. */
    struct span fork;    /* The message of an open with `from`, which may change some. Or absent. */
};

/* Fills `out` with the message of an open that has those settings, for the step's tenant and
 * session. */
void open_request_compose(const struct stored_open *stored, const struct job *step,
                          struct buf *out);
/* Gives an open with `from` all settings of the other, which it then borrows. */
void open_request_adopt(struct job *fork, const struct job *settings);
