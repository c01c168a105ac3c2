/* The counts and flags that all parts of the gateway share. It leads to none of those parts. */
#pragma once

#include "common/base.h"

struct gateway_state {
    size_t requests;       /* Begun, and not yet answered in full. */
    size_t buffered_bytes; /* Of their bodies, jobs and answers. */
    bool has_broker;
    bool draining; /* It is stopping, and takes no new work. */
};
