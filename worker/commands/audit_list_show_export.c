/* `sandq audit list`, `show` and `export` print the same runs, in three forms. */
#include <inttypes.h>
#include <stdio.h>

#include "commands/audit.h"
#include "commands/audit_blobs.h"
#include "commands/audit_details.h"
#include "common/text_table.h"
#include "db/cursor.h"

enum { LIST_LIMIT = 100, SHOW_LIMIT = 10 };

static const struct command_help list_help = {
    .usage = "audit list [FLAGS]",
    .about = "Lists runs, the latest first. A filter that is repeated matches any of its values.\n",
    .examples = "  sandq audit list --since 2h --status timeout --status memory_limit\n"
                "  sandq audit list --batch homework-3 --verdict wrong_answer\n"
                "  sandq audit list --user ada --limit 0 --json\n",
    .no_operands = true,
    .operand_advice = "to name a job, use --id",
};

static const struct command_help show_help = {
    .usage = "audit show ID... [FLAGS]\n       sandq audit show --run NUMBER",
    .about = "Shows a job and its result in full, for each attempt at it, the latest first.\n"
             "The exit code is 1 if no run matches.\n",
    .examples = "  sandq audit show report-17\n"
                "  sandq audit show --status error --limit 1\n"
                "  sandq audit show --run 4211 --json | jq -r .job.code\n",
};

static const struct command_help export_help = {
    .usage = "audit export [FLAGS]",
    .about = "Prints runs as JSON lines, each with its whole job and result, the oldest first.\n"
             "Blobs that they name are only listed, unless --blobs is given.\n",
    .examples =
        "  sandq audit export --since 2030-01-01 --until 2030-02-01 | gzip >january.jsonl.gz\n"
        "  sandq audit export --user ada --blobs ada-blobs >ada.jsonl\n",
    .no_operands = true,
    .operand_advice = "to name a job, use --id",
};

static const struct text_table_column columns[] = {
    {.title = "RUN", .right = true},
    {.title = "STARTED (UTC)"},
    {.title = "ID", .max_width = 48},
    {.title = "LANGUAGE"},
    {.title = "STATUS"},
    {.title = "VERDICT"},
    {.title = "EXIT", .right = true},
    {.title = "MS", .right = true},
    {.title = "USER", .max_width = 16},
    {.title = "TASK", .max_width = 24},
    {.title = "CODE", .max_width = 40},
};

/* Adds the last column: what the run did. */
static void add_summary(struct text_table *table, const struct record *record)
{
    const struct span *fields = record->fields;
    AUTO_BUF struct buf text = {.max = 4 * KIB};
    enum op op = record_op(record);
    if (fields[RECORD_WOKE_FROM].data)
        buf_add_text(&text, span_is(fields[RECORD_WOKE_FROM], fields[RECORD_WORKER].data)
                                ? "(woke) "
                                : "(moved) ");
    if (record_opens_fork(record))
        buf_printf(&text, "(fork of run %s) ", fields[RECORD_FROM_SESSION_RUN].data);
    if (fields[RECORD_ERASED_AT].data)
        buf_add_text(&text, "(erased)");
    else if (op == OP_PROCESS_START && fields[RECORD_CODE_PREVIEW].len)
        buf_printf(&text, "(%s) %s", op_name(op), fields[RECORD_CODE_PREVIEW].data);
    else if (op != OP_RUN && op != OP_TURN)
        buf_printf(&text, "(%s %s)", fields[RECORD_OP].data, fields[RECORD_SESSION].data ?: "");
    else
        buf_add_span(&text, fields[RECORD_CODE_PREVIEW]);
    text_table_add_span(table, text.len ? buf_span(&text) : fields[RECORD_CODE_PREVIEW]);
}

static void add_row(struct text_table *table, const struct record *record)
{
    static const enum record_field plain[] = {RECORD_ID,      RECORD_LANGUAGE,  RECORD_STATUS,
                                              RECORD_VERDICT, RECORD_EXIT_CODE, RECORD_WALL_MS,
                                              RECORD_USER_ID, RECORD_TASK};
    const struct span *fields = record->fields;
    const char *started = fields[RECORD_STARTED_AT].data;
    text_table_add_span(table, fields[RECORD_RUN]);
    text_table_add_format(table, "%.10s %.8s", started, started + 11);
    for (size_t i = 0; i < ARRAY_LEN(plain); i++)
        text_table_add_span(table, fields[plain[i]]);
    add_summary(table, record);
}

static void print_json(const struct record *record, bool with_content)
{
    AUTO_BUF struct buf line = {.max = record_encoded_bound(record)};
    record_encode(record, with_content, &line);
    print_json_line(buf_span(&line));
}

/* Prints up to `selection->limit` runs. If the cursor has one more, a note says so. */
static bool print_runs(const struct audit_selection *selection, struct cursor *cursor,
                       int64_t *count, struct error *err)
{
    struct text_table *table = NULL;
    if (!selection->json && !cursor->with_content)
        table = text_table_begin(stdout, columns, ARRAY_LEN(columns));
    struct record record = {0};
    bool ok = true;
    while (!ferror(stdout)) {
        ok = cursor_next(cursor, &record, err);
        if (!ok || !record.fields[RECORD_RUN].data ||
            (selection->limit && *count >= selection->limit))
            break;
        if (selection->json) {
            print_json(&record, cursor->with_content);
        } else if (table) {
            add_row(table, &record);
        } else {
            if (*count)
                putchar('\n');
            audit_print_details(&record);
        }
        ++*count;
    }
    if (table)
        text_table_end(table);
    if (!ok || !finish_output(err))
        return false;
    if (record.fields[RECORD_RUN].data)
        print_note("these are the latest %" PRId64 " runs; --limit 0 gives all", *count);
    return true;
}

static bool print_latest(struct audit_selection *selection, bool with_content, int64_t *count,
                         struct error *err)
{
    if (!audit_selection_connect(selection, err))
        return false;
    /* Under the default limit, one more run shows whether any were left out. */
    AUTO_CURSOR struct cursor cursor = {
        .db = selection->db,
        .filter = &selection->filter,
        .with_content = with_content,
        .limit = selection->limit_text ? selection->limit : selection->limit + 1,
    };
    return print_runs(selection, &cursor, count, err);
}

static int list_main(int argc, char **argv)
{
    AUTO_AUDIT_SELECTION struct audit_selection selection = {.limit = LIST_LIMIT};
    const struct flag flags[] = {
        {"limit", 'n', "N", "only the latest N (default: 100; 0 for all)",
         .text = &selection.limit_text},
        {0},
    };
    if (!audit_selection_begin(&selection, argc, argv, &list_help, flags))
        return selection.call.exit_code;
    struct error err = {0};
    int64_t count = 0;
    return audit_end(print_latest(&selection, false, &count, &err), &err);
}

static bool chooses_anything(const struct audit_selection *selection)
{
    for (size_t key = 0; key < FILTER_KEY_COUNT; key++)
        if (selection->filter.values[key].count)
            return true;
    return selection->since_text || selection->until_text || selection->limit_text;
}

static int show_main(int argc, char **argv)
{
    AUTO_AUDIT_SELECTION struct audit_selection selection = {.limit = SHOW_LIMIT};
    const struct flag flags[] = {
        {"limit", 'n', "N", "only the latest N (default: 10; 0 for all)",
         .text = &selection.limit_text},
        {0},
    };
    if (!audit_selection_begin(&selection, argc, argv, &show_help, flags))
        return selection.call.exit_code;
    struct strings *ids = &selection.filter.values[FILTER_ID];
    struct strings operands = selection.call.operands;
    if (operands.count && ids->count)
        return fail_usage(argv[0], "give ids with --id or without it, not both ways");
    if (operands.count)
        *ids = operands;
    if (!chooses_anything(&selection))
        return fail_usage(argv[0], "name a job's id, or choose runs with --run or another filter");

    struct error err = {0};
    int64_t count = 0;
    bool ok = print_latest(&selection, true, &count, &err);
    if (ok && count == 0)
        ok = error_set(&err, ERR_NOT_FOUND, "no run matches%s",
                       operands.count ? " that id; for a run's number, use --run" : "");
    return audit_end(ok, &err);
}

/* A run's blobs are saved before its line, so a line that was printed has them. */
static bool export_runs(const struct audit_selection *selection, struct blob_export *blobs,
                        struct error *err)
{
    AUTO_CURSOR struct cursor cursor = {
        .db = selection->db,
        .filter = &selection->filter,
        .oldest_first = true,
        .with_content = true,
        .limit = selection->limit,
    };
    while (!ferror(stdout)) {
        struct record record;
        if (!cursor_next(&cursor, &record, err))
            return false;
        if (!record.fields[RECORD_RUN].data)
            break;
        if (!blob_export_add(blobs, &record, err))
            return false;
        print_json(&record, true);
    }
    return finish_output(err) && blob_export_finish(blobs, err);
}

static int export_main(int argc, char **argv)
{
    AUTO_AUDIT_SELECTION struct audit_selection selection = {0};
    AUTO_BLOB_EXPORT struct blob_export blobs = {0};
    const struct flag flags[] = {
        {"limit", 'n', "N", "only the latest N", .text = &selection.limit_text},
        {"blobs", 0, "FOLDER", "save the runs' blobs there, each under its hash",
         .text = &blobs.folder},
        {0},
    };
    if (!audit_selection_begin(&selection, argc, argv, &export_help, flags))
        return selection.call.exit_code;
    struct error err = {0};
    bool ok = audit_selection_connect(&selection, &err) &&
              blob_export_begin(&blobs, &selection.call.config, &err) &&
              export_runs(&selection, &blobs, &err);
    return audit_end(ok, &err);
}

const struct command audit_list_command = {
    .name = "list",
    .summary = "the latest runs, a line each",
    .run = list_main,
};

const struct command audit_show_command = {
    .name = "show",
    .summary = "everything about a run: its job, its result and its output",
    .run = show_main,
};

const struct command audit_export_command = {
    .name = "export",
    .summary = "whole runs as JSON lines",
    .run = export_main,
};
