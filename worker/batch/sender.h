/* Carries any number of jobs through the bulk lane in bounded memory, and hands their results back
 * in the order of the jobs. For one thread:
 *
 *     while (more || !conveyor_is_empty(conveyor)) {
 *         while (more && conveyor_has_room(conveyor))
 *             conveyor_add_job(...);
 *         conveyor_await(...);
 *         while (conveyor_has_next(conveyor))
 *             conveyor_take(...);
 *     }
 *
 * A job waits for the answers to earlier ones with its id, so that the first keeps the id, and to
 * those of its session, so that turns run in order. Other jobs pass it meanwhile. */
#pragma once

#include "common/buf.h"
#include "config/config.h"

enum { CONVEYOR_USUAL_IN_FLIGHT = 256, CONVEYOR_MOST_IN_FLIGHT = 10000 };

struct conveyor;

/* Borrows the settings. At most `in_flight` jobs are unanswered at a time. */
MUST_CHECK struct conveyor *conveyor_open(const struct config *config, size_t in_flight,
                                          struct error *err);
/* Accepts NULL. Jobs that were sent stay in the queue, and run. */
void conveyor_close(struct conveyor *conveyor);

/* Whether one more item may be added. If not, await and take. */
bool conveyor_has_room(const struct conveyor *conveyor);
/* Both copy their arguments. `note` is any bytes, or none, and comes back with the result.
 * `job` is an object that has passed json_check, with an id. ERR_INVALID if it is too large, and
 * then nothing was added. */
MUST_CHECK bool conveyor_add_job(struct conveyor *conveyor, struct span job, struct span note,
                                 struct error *err);
/* An item that needs no worker, but keeps its place. `result` is any bytes, or none. */
MUST_CHECK bool conveyor_add_result(struct conveyor *conveyor, struct span result, struct span note,
                                    struct error *err);

/* Sends what may go, and returns on an answer, after the time, or once `interrupt_fd` (or -1) is
 * readable. Call it every few seconds, for the heartbeat's sake. */
MUST_CHECK bool conveyor_await(struct conveyor *conveyor, int timeout_ms, int interrupt_fd,
                               struct error *err);

struct parcel {
    struct span result; /* A worker's is an object that has passed json_check. */
    struct span note;   /* Aligned for any type. */
};

/* Whether the earliest item that has not been taken has its result. */
bool conveyor_has_next(const struct conveyor *conveyor);
/* Takes that item. The parcel is valid until the next one is taken. */
MUST_CHECK bool conveyor_take(struct conveyor *conveyor, struct parcel *parcel, struct error *err);

/* Whether all that was added has been taken. */
bool conveyor_is_empty(const struct conveyor *conveyor);
/* How many items have their result, taken or not. */
uint64_t conveyor_count_answered(const struct conveyor *conveyor);
