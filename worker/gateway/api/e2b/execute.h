/* E2B's run_code: POST /execute with the sandbox's header, as one streamed turn. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol e2b_execute_protocol;
