/* The stages that make a live session from a checkpoint: for session.open with `from`, which is a
 * fork, and for a step that wakes its session.
 *
 * They go among those of an open, which are given restore_attempt in place of the step's own:
 *   restore_find, restore_plan, the claim, restore_fetch, step_charge_open, grants_fetch_secrets,
 *   step_create_session, restore_fill
 * A step may pass through them in several attempts, and its delivery keeps the restore. */
#pragma once

#include "pipeline/attempt.h"
#include "session/notices.h"

struct restore;

/* For a job with `from`: reads that checkpoint, and gives the job its settings. Otherwise, or
 * once that is done, it does nothing. If it fails, it sets the deferred refusal. */
bool restore_find_for_fork(const struct attempt *attempt, struct delivery *delivery,
                           struct outcome *outcome);
/* The same for the automatic checkpoint of the session that this run opened. The step's job stays
 * as it is, and the session keeps that run, its fingerprint, its turns and its count of changes. */
bool restore_find_for_wake(const struct attempt *attempt, struct delivery *delivery,
                           int64_t session_run, struct outcome *outcome);

/* The attempt, with the stored session.open as its job. */
struct attempt restore_attempt(const struct attempt *attempt);

/* In place of plan_sandbox: checks the grants again, and finds the checkpoint's image. */
bool restore_plan(const struct attempt *attempt, struct restore *restore, struct sandbox_spec *spec,
                  struct outcome *outcome);
/* Checks that it fits the limits, and waits without a slot until the cache has its chunks. */
bool restore_fetch(const struct attempt *attempt, struct restore *restore, struct outcome *outcome);
/* Gives a new, acquired session its packages, files and variables. It does not set `complete`. If
 * it fails with OUTCOME_RESULT, the caller must end the session. */
bool restore_fill(const struct attempt *attempt, struct restore *restore, struct session *session,
                  struct outcome *outcome);

/* Valid for the restore's life, once it is filled. */
struct restore_losses restore_list_losses(const struct restore *restore);
