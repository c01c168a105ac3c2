/* Reads the audit's runs as samples of their tasks. */
#pragma once

#include "db/db_pool.h"
#include "db/filter.h"
#include "scoring/scores.h"

struct sample_selection {
    const struct audit_filter *filter;
    bool only_with_task;
    bool rejudged; /* A sample that was judged again counts by its latest such replay. */
};

/* Adds each chosen job to `scores` once, however many attempts and replays it had. `changed` gets
 * the number of those that would count otherwise under the other value of `rejudged`. */
MUST_CHECK bool audit_count_samples(struct db *db, const struct sample_selection *selection,
                                    struct scores *scores, uint64_t *changed, struct error *err);

enum ending_column { ENDING_STATUS, ENDING_VERDICT, ENDING_SAMPLES };
/* Counts the same jobs. A row has a status, or a verdict, or neither for those with no verdict.
 * The commonest come first. NULL on failure. */
MUST_CHECK struct db_rows *audit_count_endings(struct db *db, const struct audit_filter *filter,
                                               struct error *err);

/* Runs from before the upgrade that added the columns of scoring get them from their content, a
 * fraction of a second's work at a time. Any number of processes may help. */
MUST_CHECK bool scoring_backfill_advance(struct db_pool *db, bool *more, struct error *err);
MUST_CHECK bool scoring_backfill_is_done(struct db *db, bool *done, struct error *err);
MUST_CHECK bool scoring_backfill_finish(struct db *db, struct error *err);
