/* What came of replaying one run, as a line of JSON. docs/replay.md describes it. */
#pragma once

#include "replay/job.h"

enum replay_verdict { REPLAY_SAME, REPLAY_DIFFERENT, REPLAY_SKIPPED, REPLAY_VERDICT_COUNT };

/* `result` is the replay's, or absent if none was sent. It is compared unless `skip` has a reason.
 * Sets out->max. */
enum replay_verdict replay_judge(const struct record *original, const struct skip *skip,
                                 struct span result, struct buf *out);
