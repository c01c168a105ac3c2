/* E2B's process service: commands and terminals. docs/e2b.md describes it. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol e2b_commands_protocol;
