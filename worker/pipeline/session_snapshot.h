/* session.snapshot. */
#pragma once

#include "pipeline/attempt.h"

void step_snapshot(const struct attempt *attempt, struct session *session, struct outcome *outcome);
/* For the paused session that this run opened. */
void step_snapshot_paused(const struct attempt *attempt, int64_t session_run,
                          struct outcome *outcome);

/* A pause stores its session too, and so shares these. The last is for a failure of
 * checkpoint_take, and accepts NULL. */
bool step_check_storable(const struct attempt *attempt, const struct session *session,
                         struct outcome *outcome);
void step_report_stored(struct span not_kept, struct outcome *outcome);
void step_report_not_stored(const struct attempt *attempt, const struct session *session,
                            struct outcome *outcome);
