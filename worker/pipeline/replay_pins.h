/* A replay's code installs the versions that its original's did, though the index has newer. */
#pragma once

#include "pipeline/attempt.h"

/* For each step of a session, before it runs. It does nothing unless the step is a replay. */
bool replay_pin_installs(const struct attempt *attempt, struct session *session,
                         struct outcome *outcome);
