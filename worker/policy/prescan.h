/* Looks for words in a job's source, to tell whether its language's parser need read it at all. */
#pragma once

#include "job/job.h"

/* Whether parsing the source could lead to a finding, or to a package that is missing. Each says
 * yes when in doubt. */
bool prescan_may_break_rules(const struct job *job, const struct rows *rules);
bool prescan_may_need_packages(const struct job *job);
/* Whether it is a Python turn with IPython's syntax, which may hold commands for a shell. */
bool prescan_may_have_magics(const struct job *job);

bool prescan_is_source(const struct job *job, const struct job_file *file);
/* Whether any file of the job, or of its cases, is source in its language. */
bool prescan_has_source_files(const struct job *job);

/* Goes through a job's code, and then those of its own and its cases' files that are source. Start
 * with `job` set. */
struct source_iterator {
    const struct job *job;
    bool past_code;
    size_t cases_begun, next_file;
    struct content text;
    const char *file; /* NULL for the code. */
};
bool source_iterator_next(struct source_iterator *source);
