#include "commands/score_report.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "commands/command.h"
#include "common/json_write.h"
#include "common/text_table.h"

enum { MAX_K = 1000000, K_NAME_SIZE = 32, MAX_LINE_BYTES = 8192 };

bool score_report_read_k(struct score_report *report, struct strings texts, struct error *err)
{
    for (size_t i = 0; i < texts.count; i++) {
        AUTO_FREE char *list = must_strdup(texts.items[i]);
        for (char *rest = list; rest;) {
            const char *number = strsep(&rest, ",");
            int64_t k = 0;
            if (!parse_count("pass-at", number + strspn(number, " "), 1, MAX_K, &k, err))
                return false;
            if (!k_values_add(&report->k_values, (uint64_t)k))
                return error_set(err, ERR_INVALID, "--pass-at takes at most %d values",
                                 MAX_K_VALUES);
        }
    }
    return true;
}

/* Settles the values of k and the order of the tasks. Returns how many of those are shown. */
static size_t arrange(struct score_report *report, struct scores *scores)
{
    if (!report->k_values.count)
        report->k_values = k_values_default(scores);
    return scores_arrange(scores, report->max_tasks);
}

/* The figures of one task, or of them all. One that is not known is NaN. */
struct score_row {
    const struct sample_counts *counts;
    double pass_at[MAX_K_VALUES];
};

static struct score_row row_of_task(const struct task_scores *task, const struct k_values *k)
{
    struct score_row row = {.counts = &task->counts};
    for (size_t i = 0; i < k->count; i++)
        row.pass_at[i] = samples_pass_at_k(&task->counts, k->items[i]);
    return row;
}

static struct score_row row_of_all(const struct scores *scores, const struct k_values *k)
{
    struct score_row row = {.counts = &scores->all};
    for (size_t i = 0; i < k->count; i++)
        row.pass_at[i] = scores_pass_at_k(scores, k->items[i]);
    return row;
}

static void add_percentage(struct text_table *table, double fraction)
{
    if (isnan(fraction))
        text_table_add_text(table, NULL);
    else
        text_table_add_format(table, "%.2f%%", 100 * fraction);
}

static void add_row(struct text_table *table, const char *name, struct score_row row,
                    const struct k_values *k)
{
    text_table_add_text(table, name);
    text_table_add_format(table, "%" PRIu64, row.counts->of[SAMPLE_PASSED]);
    text_table_add_format(table, "%" PRIu64, row.counts->of[SAMPLE_FAILED]);
    text_table_add_format(table, "%" PRIu64, samples_unscored(row.counts));
    add_percentage(table, samples_pass_rate(row.counts));
    for (size_t i = 0; i < k->count; i++)
        add_percentage(table, row.pass_at[i]);
}

static void print_rows(const struct scores *scores, size_t shown, const struct k_values *k,
                       FILE *out)
{
    enum { FIXED_COLUMNS = 5 };
    struct text_table_column columns[FIXED_COLUMNS + MAX_K_VALUES] = {
        {.title = "TASK", .max_width = 48},    {.title = "PASSED", .right = true},
        {.title = "FAILED", .right = true},    {.title = "UNSCORED", .right = true},
        {.title = "PASS RATE", .right = true},
    };
    char titles[MAX_K_VALUES][K_NAME_SIZE];
    for (size_t i = 0; i < k->count; i++) {
        text_format(titles[i], sizeof titles[i], "pass@%" PRIu64, k->items[i]);
        columns[FIXED_COLUMNS + i] = (struct text_table_column){.title = titles[i], .right = true};
    }
    struct text_table *table = text_table_begin(out, columns, FIXED_COLUMNS + k->count);
    for (size_t i = 0; i < shown; i++)
        add_row(table, scores->tasks[i]->name, row_of_task(scores->tasks[i], k), k);
    add_row(table, "(all)", row_of_all(scores, k), k);
    text_table_end(table);
}

static void print_unscored(const struct sample_counts *counts, FILE *out)
{
    if (!samples_unscored(counts))
        return;
    const char *before = "Unscored, and so neither passed nor failed:";
    for (enum sample_outcome why = FIRST_UNSCORED_OUTCOME; why < SAMPLE_OUTCOME_COUNT; why++) {
        if (counts->of[why]) {
            fprintf(out, "%s %" PRIu64 " %s", before, counts->of[why], sample_outcome_name(why));
            before = ",";
        }
    }
    fputs(".\n", out);
}

static void print_gaps_in_pass_at_k(const struct scores *scores, const struct k_values *k,
                                    FILE *out)
{
    size_t tasks = scores->task_count;
    size_t unscored = scores_count_tasks_below(scores, 1);
    if (scores->without_task)
        fprintf(out, "pass@k leaves out the samples that have no context.task: %" PRIu64 ".\n",
                scores->without_task);
    if (unscored)
        fprintf(out, "pass@k leaves out the tasks that have no scored sample: %zu of %zu.\n",
                unscored, tasks);
    for (size_t i = 0; i < k->count; i++) {
        size_t lacking = scores_count_tasks_below(scores, k->items[i]) - unscored;
        if (lacking)
            fprintf(out,
                    "The overall pass@%" PRIu64 " is unknown, since there are too few scored "
                    "samples in %zu of %zu tasks.\n",
                    k->items[i], lacking, tasks - unscored);
    }
}

void score_report_print_table(struct score_report report, struct scores *scores, FILE *out)
{
    size_t shown = arrange(&report, scores);
    print_rows(scores, shown, &report.k_values, out);
    if (shown == 0 && scores->task_count)
        fprintf(out, "Tasks: %zu; %s gives each.\n", scores->task_count, report.way_to_all);
    else if (shown < scores->task_count)
        fprintf(out, "Of %zu tasks, the %zu with the lowest pass rates are shown; %s gives all.\n",
                scores->task_count, shown, report.way_to_all);
    print_unscored(&scores->all, out);
    print_gaps_in_pass_at_k(scores, &report.k_values, out);
}

/* Adds the figures to the open object, closes it, and prints it. */
static void print_line(struct buf *line, struct score_row row, const struct k_values *k, FILE *out)
{
    json_put_int(line, "passed", (int64_t)row.counts->of[SAMPLE_PASSED]);
    json_put_int(line, "failed", (int64_t)row.counts->of[SAMPLE_FAILED]);
    json_open_object(line, "unscored");
    for (enum sample_outcome why = FIRST_UNSCORED_OUTCOME; why < SAMPLE_OUTCOME_COUNT; why++)
        if (row.counts->of[why])
            json_put_int(line, sample_outcome_name(why), (int64_t)row.counts->of[why]);
    json_close_object(line);
    json_put_double(line, "pass_rate", samples_pass_rate(row.counts));
    for (size_t i = 0; i < k->count; i++) {
        char name[K_NAME_SIZE];
        text_format(name, sizeof name, "pass@%" PRIu64, k->items[i]);
        json_put_double(line, name, row.pass_at[i]);
    }
    json_close_object(line);
    write_json_line(out, buf_span(line));
    buf_truncate(line, 0);
}

void score_report_print_json(struct score_report report, struct scores *scores, FILE *out)
{
    size_t shown = arrange(&report, scores);
    const struct k_values *k = &report.k_values;
    AUTO_BUF struct buf line = {.max = MAX_LINE_BYTES};
    for (size_t i = 0; i < shown; i++) {
        json_open_object(&line, NULL);
        json_put_text(&line, "task", scores->tasks[i]->name);
        print_line(&line, row_of_task(scores->tasks[i], k), k, out);
    }
    json_open_object(&line, NULL);
    json_put_text(&line, "task", NULL);
    json_put_int(&line, "tasks", (int64_t)scores->task_count);
    json_put_int(&line, "unscored_tasks", (int64_t)scores_count_tasks_below(scores, 1));
    json_put_int(&line, "without_task", (int64_t)scores->without_task);
    print_line(&line, row_of_all(scores, k), k, out);
}
