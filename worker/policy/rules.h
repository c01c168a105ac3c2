/* Holds the operator's rules against a job's source. Safe from any thread. */
#pragma once

#include "job/job.h"
#include "policy/findings.h"

struct rulebook;

/* Borrows the settings. */
struct rulebook *rulebook_create(const struct config *config);
void rulebook_free(struct rulebook *book);

/* For Python and Node, `facts` is the inspector's checked array; Bash is read here. If there is no
 * inspector, or the facts are absent, the source counts as unreadable. */
void policy_judge(const struct rulebook *book, const struct job *job, enum policy policy,
                  struct span facts, struct findings *findings);
