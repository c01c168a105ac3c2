/* Checks a job's source against the operator's rules. Safe from any thread. */
#pragma once

#include "job/job.h"
#include "policy/findings.h"

struct compiled_rules;

/* Borrows the settings. */
struct compiled_rules *compiled_rules_create(const struct config *config);
void compiled_rules_free(struct compiled_rules *compiled);

/* For Python and Node, `facts` is the inspector's checked array; Bash is read here. If there is no
 * inspector, or the facts are absent, the source counts as unreadable. */
void policy_check(const struct compiled_rules *compiled, const struct job *job, enum policy policy,
                  struct span facts, struct findings *findings);
