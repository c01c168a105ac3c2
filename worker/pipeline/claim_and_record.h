/* The claim before a run and the record after it. docs/delivery.md has the rules. */
#pragma once

#include "pipeline/attempt.h"

/* Claims the job's id, or goes on under the claim that it has kept. If the id has a stored result,
 * that goes into `reply`. `session_run` is the run that opened the job's session, or 0. */
bool claim_job(const struct attempt *attempt, int64_t session_run, struct audit_row *row,
               struct buf *reply, struct outcome *outcome);

/* For a turn, or a step that changes files, just before it does what must not be done twice. It may
 * not wait after that. */
bool claim_begin_change(const struct attempt *attempt, struct outcome *outcome);

/* For a step that has not reached its session: gives it the user and the agent that the audit has
 * for that session, so that its row can be found by them. */
bool inherit_context_from_audit(const struct attempt *attempt, struct job *step,
                                struct outcome *outcome);

/* Encodes the result into `reply` and records it; or, if there is none, keeps the claim or gives it
 * up. Returns whether a new result was recorded. A failure postpones the outcome. */
bool record_outcome(const struct attempt *attempt, struct audit_row *row, struct buf *reply,
                    struct outcome *outcome);
