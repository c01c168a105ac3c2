/* E2B's calls that carry an API key: those that make, find, pause and end sandboxes. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol e2b_control_protocol;
