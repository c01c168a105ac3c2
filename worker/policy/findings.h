/* What inspection has to say of a job. Start with {0}. */
#pragma once

#include "common/buf.h"

struct findings {
    struct buf json; /* A whole array, or empty. */
    size_t count;
    bool violation, alarming;
    char first_violation[256];
};

struct place_in_source {
    const char *file; /* NULL for the job's code. */
    int64_t line;     /* 0 if it has none. */
};

/* Past a hundred, they are counted and no longer kept. */
void findings_add(struct findings *findings, const char *rule, struct place_in_source place,
                  const char *format, ...) PRINTF(4, 5);
void findings_free(struct findings *findings);
