/* Counts samples by task, for `sandq batch` and `sandq audit stats`. docs/scoring.md has the rules.
 */
#pragma once

#include "common/error.h"
#include "scoring/sample.h"

enum { MAX_SCORED_TASKS = 250000, MAX_K_VALUES = 8 };

struct task_scores {
    const char *name;
    struct sample_counts counts;
};

/* Start with {0}. */
struct scores {
    struct sample_counts all;
    uint64_t without_task; /* Of `all`. */
    struct task_scores **tasks;
    size_t task_count, task_capacity;
    void *tasks_by_name;
};
void scores_free(struct scores *scores);
#define AUTO_SCORES __attribute__((cleanup(scores_free)))

/* Copies `task`, which may be NULL. ERR_TOO_LARGE, with nothing added, past MAX_SCORED_TASKS. */
MUST_CHECK bool scores_add(struct scores *scores, const char *task, enum sample_outcome outcome,
                           uint64_t count, struct error *err);

/* Puts `tasks` in order, and returns how many to show. If they all fit, they go by name, in which
 * digits count as a number: task/9 precedes task/10. If not, the lowest pass rates come first. */
size_t scores_arrange(struct scores *scores, size_t most);

/* How many tasks have fewer scored samples than that. */
size_t scores_count_tasks_below(const struct scores *scores, uint64_t samples);
/* The mean over the tasks that have a scored sample. NaN if one of them has fewer than k, since a
 * mean of the others would be that of another benchmark. */
double scores_pass_at_k(const struct scores *scores, uint64_t k);

/* The values of k to report, in rising order. Start with {0}. */
struct k_values {
    uint64_t items[MAX_K_VALUES];
    size_t count;
};

/* False if it is full. */
MUST_CHECK bool k_values_add(struct k_values *values, uint64_t k);
/* Those of 1, 5, 10, 100 and 1000 that some task has enough samples for. */
struct k_values k_values_default(const struct scores *scores);
