#include "scoring/scores.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 64 };

void scores_free(struct scores *scores)
{
    tdestroy(scores->tasks_by_name, free);
    free((void *)scores->tasks);
    *scores = (struct scores){0};
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct task_scores *)left)->name,
                  ((const struct task_scores *)right)->name);
}

static struct task_scores *add_task(struct scores *scores, const char *name)
{
    size_t name_size = strlen(name) + 1;
    struct task_scores *task = must_alloc(sizeof *task + name_size);
    task->name = memcpy(task + 1, name, name_size);
    if (!tsearch(task, &scores->tasks_by_name, compare_names))
        abort(); /* Out of memory. */
    if (scores->task_count == scores->task_capacity) {
        scores->task_capacity = MAX(2 * scores->task_capacity, FIRST_CAPACITY);
        scores->tasks = (struct task_scores **)must_realloc(
            (void *)scores->tasks, scores->task_capacity * sizeof(struct task_scores *));
    }
    scores->tasks[scores->task_count++] = task;
    return task;
}

/* NULL if there is no room for it. */
static struct task_scores *find_or_add_task(struct scores *scores, const char *name)
{
    struct task_scores *const *found = (struct task_scores *const *)tfind(
        &(struct task_scores){.name = name}, &scores->tasks_by_name, compare_names);
    if (found)
        return *found;
    return scores->task_count < MAX_SCORED_TASKS ? add_task(scores, name) : NULL;
}

bool scores_add(struct scores *scores, const char *task, enum sample_outcome outcome,
                uint64_t count, struct error *err)
{
    struct task_scores *own = task ? find_or_add_task(scores, task) : NULL;
    if (task && !own)
        return error_set(err, ERR_TOO_LARGE,
                         "the samples name more than %d tasks; score fewer at a time",
                         MAX_SCORED_TASKS);
    if (own)
        own->counts.of[outcome] += count;
    else
        scores->without_task += count;
    scores->all.of[outcome] += count;
    return true;
}

static const struct task_scores *task_at(const void *item)
{
    return *(const struct task_scores *const *)item;
}

static int order_by_name(const void *left, const void *right)
{
    return strverscmp(task_at(left)->name, task_at(right)->name);
}

/* A task with no scored sample comes first of all. */
static int order_by_pass_rate(const void *left, const void *right)
{
    double a = fmax(samples_pass_rate(&task_at(left)->counts), -1);
    double b = fmax(samples_pass_rate(&task_at(right)->counts), -1);
    return (a > b) - (a < b) ?: order_by_name(left, right);
}

size_t scores_arrange(struct scores *scores, size_t most)
{
    if (scores->task_count)
        qsort((void *)scores->tasks, scores->task_count, sizeof(struct task_scores *),
              scores->task_count > most ? order_by_pass_rate : order_by_name);
    return MIN(scores->task_count, most);
}

size_t scores_count_tasks_below(const struct scores *scores, uint64_t samples)
{
    size_t count = 0;
    for (size_t i = 0; i < scores->task_count; i++)
        if (samples_scored(&scores->tasks[i]->counts) < samples)
            count++;
    return count;
}

double scores_pass_at_k(const struct scores *scores, uint64_t k)
{
    long double sum = 0;
    size_t count = 0;
    for (size_t i = 0; i < scores->task_count; i++) {
        const struct sample_counts *counts = &scores->tasks[i]->counts;
        if (samples_scored(counts) == 0)
            continue;
        sum += samples_pass_at_k(counts, k); /* A NaN stays in the sum. */
        count++;
    }
    return count ? (double)(sum / count) : NAN;
}

bool k_values_add(struct k_values *values, uint64_t k)
{
    size_t at = 0;
    while (at < values->count && values->items[at] < k)
        at++;
    if (at < values->count && values->items[at] == k)
        return true;
    if (values->count == MAX_K_VALUES)
        return false;
    for (size_t i = values->count++; i > at; i--)
        values->items[i] = values->items[i - 1];
    values->items[at] = k;
    return true;
}

struct k_values k_values_default(const struct scores *scores)
{
    static const uint64_t usual[] = {1, 5, 10, 100, 1000};
    struct k_values values = {0};
    for (size_t i = 0; i < ARRAY_LEN(usual); i++)
        if (scores_count_tasks_below(scores, usual[i]) < scores->task_count)
            values.items[values.count++] = usual[i];
    return values;
}
