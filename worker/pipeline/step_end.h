/* How an attempt at a step lets go of its session. */
#pragma once

#include "pipeline/attempt.h"

/* Completes the result, notes in the delivery what the audit must know of the session, and releases
 * it. It may be NULL. After OUTCOME_SANDBOX_FAILED the session is lost, unless its checkpoint holds
 * all of it: a step never starts again once part of it may have run. */
void step_end(const struct attempt *attempt, struct delivery *delivery, struct session *session,
              struct outcome *outcome);
/* For when its result has been recorded. */
void step_note_recorded(const struct attempt *attempt, const struct outcome *outcome);

/* For what routing gave the step. */
void step_release_session(const struct attempt *attempt, struct session *session);
/* `cause` ends the sentence "the session was lost". `checkpoint_run` is the run that opened it, if
 * it has a checkpoint, and else 0. */
void step_refuse_lost(const struct job *step, const char *cause, int64_t checkpoint_run,
                      struct refusal *refusal);
