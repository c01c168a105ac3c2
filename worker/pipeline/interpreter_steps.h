/* The steps about a session's interpreters, and the choice of one for a turn. */
#pragma once

#include "pipeline/attempt.h"
#include "session/session.h"

/* The language of the interpreter that a step names, or NULL. For an acquired session. */
const struct language *interpreter_language(const struct config *config, struct session *session,
                                            const char *name);

/* Checks a turn's `interpreter`, `language` and `env`. */
bool interpreter_check_turn(const struct attempt *attempt, struct session *session,
                            struct outcome *outcome);
/* NULL if it has not been started. */
struct interpreter *interpreter_of_turn(const struct job *turn, struct session *session);
/* For a turn that has passed the check, in a session that is charged its limit. A default
 * interpreter is started at its first use. NULL if that fails. */
struct interpreter *interpreter_for_turn(const struct attempt *attempt, struct session *session,
                                         struct outcome *outcome);

void interpreter_step_run(const struct attempt *attempt, struct session *session,
                          struct outcome *outcome);
