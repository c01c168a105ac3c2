/* A job's code and those of its files that are source too. */
#pragma once

#include "job/job.h"

/* Start with `job` set. */
struct sources {
    const struct job *job;
    size_t next;
    struct span text;
    const char *file; /* NULL for the code. */
};
bool sources_next(struct sources *sources);
bool prescan_has_source_files(const struct job *job);

/* Whether reading the source could lead to a finding, or to a package that is missing. These look
 * only for words, and say yes when in doubt, so that most jobs skip the parser. */
bool prescan_may_break_rules(const struct job *job, const struct rows *rules);
bool prescan_may_need_packages(const struct job *job);
