/* Writes the line of JSON that reports a replayed run, whose fields docs/replay.md lists. Each
 * function sets line->max. */
#pragma once

#include "replay/compare.h"
#include "replay/skip.h"

enum replay_outcome { REPLAY_SAME, REPLAY_DIFFERENT, REPLAY_SKIPPED, REPLAY_OUTCOME_COUNT };

/* `result` is the replay's, or NULL for a run that was not sent. */
void report_skip(const struct record *original, const struct replay_skip *skip,
                 const struct result_view *result, struct buf *line);
enum replay_outcome report_comparison(const struct replayed_run *run, struct buf *line);
/* For a job that was judged again: only its verdict and its score count, or its status if it has
 * no verdict. */
enum replay_outcome report_verdicts(const struct record *original, const struct result_view *result,
                                    struct buf *line);
