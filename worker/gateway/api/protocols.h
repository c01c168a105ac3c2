/* The protocols that the gateway serves. */
#pragma once

#include "gateway/protocol.h"

/* Ends with NULL. */
extern const struct protocol *const gateway_protocols[];
