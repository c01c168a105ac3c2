/* Any sender can set `replay_of`, which opens an image that is no longer permitted, and makes
 * `erase` reach the job. So it counts only if the job repeats the run that it names. */
#pragma once

#include "pipeline/attempt.h"
#include "session/checkpoint_description.h"

/* Fills `original`, with its texts in the arena, or else the deferred refusal. */
bool replay_find_original(const struct attempt *attempt, struct original_run *original,
                          struct arena *arena, struct outcome *outcome);

/* A session that replays another takes only replays of that one's steps, and no other session takes
 * any. `replayed_run` is the session's. Leaves an earlier refusal as it is. */
void replay_check_step(const struct job *step, int64_t replayed_run, struct original_run *original,
                       struct refusal *refusal);
/* The same, for a step that a paused session takes without waking. */
bool replay_check_paused_step(const struct attempt *attempt, int64_t checkpoint_id,
                              struct original_run *original, struct outcome *outcome);

/* A replay of a fork starts from its original's very checkpoint, or from one of a session that
 * replays the one which that was taken of. True for a job that is no replay. */
bool replay_may_fork(const struct original_run *original, int64_t checkpoint_id,
                     const struct checkpoint_description *description);
