/* E2B's calls that carry an API key: those that make, find, pause and end sandboxes. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol e2b_control_protocol;
/* GET /health, and any other request for a sandbox that no protocol before it has. */
extern const struct protocol e2b_health_protocol;
