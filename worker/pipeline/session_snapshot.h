/* session.snapshot. */
#pragma once

#include "pipeline/attempt.h"

void step_snapshot(const struct attempt *attempt, struct session *session, struct outcome *outcome);
