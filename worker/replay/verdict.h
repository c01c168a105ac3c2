/* What came of replaying one run, as a line of JSON. docs/replay.md describes it. */
#pragma once

#include "replay/job.h"

enum replay_outcome { REPLAY_SAME, REPLAY_DIFFERENT, REPLAY_SKIPPED, REPLAY_OUTCOME_COUNT };

/* `result` is the replay's, or absent if none was sent. It is compared unless `skip` has a reason.
 * Sets out->max. */
enum replay_outcome replay_judge(const struct record *original, const struct replay_skip *skip,
                                 struct span result, struct buf *out);
