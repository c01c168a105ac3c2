/* What an inspector reports of source, which is not to be trusted. */
#pragma once

#include "common/json.h"
#include "job/job.h"
#include "policy/findings.h"

/* Start with `job`, and `members.rest` an array that has passed json_check. */
struct facts {
    const struct job *job;
    struct json_members members;
    /* Valid until the next call. */
    const char *kind, *name;
    struct place_in_source place;
    struct arena arena;
};

/* Frees what it holds when it returns false, so go on to the end. */
bool facts_next(struct facts *facts);
bool fact_is(const struct facts *facts, const char *kind);
