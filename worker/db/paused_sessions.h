/* The rows of sessions that have a checkpoint and no worker. Each call fails with ERR_CONFLICT if
 * the session that this run opened is paused no longer. sql/013_paused_sessions.sql has the rules.
 */
#pragma once

#include "db/session_owners.h"

/* Makes it that worker's, and gives the time that its age leaves it. It also fails if its
 * checkpoint is no longer the one with that id. */
MUST_CHECK bool paused_session_wake(struct db_pool *db, struct session_key key, int64_t run,
                                    int64_t checkpoint_id, const char *worker, int64_t *left_ms,
                                    struct error *err);
/* Starts the idle time again, for a step that may fail to wake it. It never gives ERR_CONFLICT. */
MUST_CHECK bool paused_session_keep(struct db_pool *db, struct session_key key, struct error *err);
/* For a step that needs no container: starts the idle time again, or closes the session, and notes
 * in the audit that the claim `step_run` is of this session. */
MUST_CHECK bool paused_session_use(struct db_pool *db, struct session_key key, int64_t run,
                                   int64_t step_run, bool closes, struct error *err);
