/* `sandq audit stats` counts runs in groups. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "commands/audit.h"
#include "common/json_write.h"
#include "common/text_table.h"
#include "db/reports.h"

enum { DEFAULT_GROUPS = 100, MAX_GROUPS = 1000000 };

static const char about[] =
    "Counts runs in groups, with their wall times (median, 95th percentile and longest), the sum\n"
    "of their CPU time and their highest peak of memory. Groups are by status, language, tenant,\n"
    "user, agent, worker, day or hour.\n";

static const struct command_help help = {
    .usage = "audit stats [FLAGS]",
    .about = about,
    .examples = "  sandq audit stats --since 24h\n"
                "  sandq audit stats --by user --tenant acme --json\n",
    .no_operands = true,
    .operand_advice = "to name a job, use --id",
};

static const struct {
    const char *field, *title;
} totals[TOTAL_COUNT] = {
    [TOTAL_RUNS] = {"runs", "RUNS"},
    [TOTAL_OK] = {"ok", "OK"},
    [TOTAL_WALL_MS_P50] = {"wall_ms_p50", "P50 MS"},
    [TOTAL_WALL_MS_P95] = {"wall_ms_p95", "P95 MS"},
    [TOTAL_WALL_MS_MAX] = {"wall_ms_max", "MAX MS"},
    [TOTAL_CPU_MS] = {"cpu_ms", "CPU MS"},
    [TOTAL_MEMORY_PEAK_KB] = {"memory_peak_kb", "PEAK KB"},
};

static void print_json(const struct db_rows *rows, size_t groups, const struct grouping *grouping)
{
    for (size_t row = 1; row <= groups; row++) {
        AUTO_BUF struct buf line = {.max = 16 * KIB};
        json_open_object(&line, NULL);
        json_put_span(&line, grouping->field, db_cell(rows, row, TOTAL_KEY));
        for (int i = TOTAL_RUNS; i < TOTAL_COUNT; i++)
            json_put_raw(&line, totals[i].field, db_cell(rows, row, i));
        json_close_object(&line);
        print_json_line(buf_span(&line));
    }
}

static void add_row(struct text_table *table, struct span key, const struct db_rows *rows,
                    size_t row)
{
    text_table_add_span(table, key);
    for (int i = TOTAL_RUNS; i < TOTAL_COUNT; i++)
        text_table_add_span(table, db_cell(rows, row, i));
}

static void print_table(const struct db_rows *rows, size_t groups, const struct grouping *grouping)
{
    char title[16];
    text_format(title, sizeof title, "%s", grouping->name);
    for (char *at = title; *at; at++)
        *at = (char)toupper(*at);
    struct text_table_column columns[TOTAL_COUNT] = {{.title = title, .max_width = 48}};
    for (size_t i = TOTAL_RUNS; i < TOTAL_COUNT; i++)
        columns[i] = (struct text_table_column){.title = totals[i].title, .right = true};

    struct text_table *table = text_table_begin(stdout, columns, TOTAL_COUNT);
    for (size_t row = 1; row <= groups; row++)
        add_row(table, db_cell(rows, row, TOTAL_KEY), rows, row);
    add_row(table, span_of("(all)"), rows, 0);
    text_table_end(table);
}

static int stats_main(int argc, char **argv)
{
    AUTO_AUDIT_SELECTION struct audit_selection selection = {.limit = DEFAULT_GROUPS};
    const char *by = "status";
    const struct flag flags[] = {
        {"by", 0, "WHAT", "what to group by (default: status)", .text = &by},
        {"limit", 'n', "N", "only the N largest, or latest, groups (default: 100; 0 for all)",
         .text = &selection.limit_text},
        {0},
    };
    if (!audit_selection_begin(&selection, argc, argv, &help, flags))
        return selection.call.exit_code;
    struct error err = {0};
    const struct grouping *grouping = grouping_find(by, &err);
    if (!grouping)
        return fail_usage(argv[0], "%s", err.message);
    if (!audit_selection_connect(&selection, &err))
        return audit_end(false, &err);

    int64_t limit = MIN(selection.limit ?: MAX_GROUPS, MAX_GROUPS);
    AUTO_ROWS struct db_rows *rows =
        audit_totals(selection.db, &selection.filter, grouping, limit + 1, &err);
    if (!rows)
        return audit_end(false, &err);
    size_t groups = db_row_count(rows) - 1;
    size_t shown = MIN(groups, (size_t)limit);
    if (selection.json)
        print_json(rows, shown, grouping);
    else
        print_table(rows, shown, grouping);
    int exit_code = audit_end(true, &err);
    if (groups > (size_t)limit)
        print_note("there are more than these %" PRId64 " groups; see --limit", limit);
    return exit_code;
}

const struct command audit_stats_command = {
    .name = "stats",
    .summary = "counts and times, by status or by something else",
    .run = stats_main,
};
