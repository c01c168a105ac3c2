/* Any sender can set `replay_of`, which opens an image that is no longer permitted, and makes
 * `erase` reach the job. So it counts only if the job repeats the run that it names. */
#pragma once

#include "pipeline/attempt.h"

/* Fills `original`, with its texts in the arena, or else the deferred refusal. */
bool replay_find_original(const struct attempt *attempt, struct original_run *original,
                          struct arena *arena, struct outcome *outcome);

/* A session that replays another takes only replays of that one's steps, and no other session takes
 * any. `replayed_run` is the session's. Leaves an earlier refusal as it is. */
void replay_check_step(const struct job *step, int64_t replayed_run, struct original_run *original,
                       struct refusal *refusal);
