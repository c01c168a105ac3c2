/* Tells when the container has too little memory for its programs' own code. The kernel then kills
 * nothing: it reads that code from the disk again and again, and the programs all but stop. */
#pragma once

#include "common/base.h"

enum { THRASHING_INTERVAL_MS = 50 };

/* Start with zeros. */
struct thrashing {
    bool was_short;
    uint64_t last_total;
    uint64_t faults; /* Major faults while memory was short. */
};

/* Returns whether it has gone on for long enough to give up. */
bool thrashing_sample(struct thrashing *thrashing);
/* Whether it has gone on for long enough to be why a program ran out of time. */
bool thrashing_explains_timeout(const struct thrashing *thrashing);
