#include "commands/audit_selection.h"

#include "common/clock.h"
#include "common/timestamp.h"
#include "db/cursor.h"
#include "db/migrate.h"
#include "db/samples.h"

/* Totals and dry runs read every chosen row in one statement. */
enum { QUERY_TIMEOUT_MS = 600 * 1000, MAX_FLAGS = 36 };
#define MAX_COUNT 999999999999999999

static const struct flag filter_flags[FILTER_KEY_COUNT] = {
    [FILTER_RUN] = {"run", 0, "NUMBER", .help = "only this run, as the audit numbers them"},
    [FILTER_ID] = {"id", 0, "ID", .help = "only the job with this id"},
    [FILTER_SESSION_RUN] = {"session-run", 0, "NUMBER",
                            .help = "only steps of the session that this run opened"},
    [FILTER_SESSION] = {"session", 0, "NAME", .help = "only steps of sessions of this name"},
    [FILTER_TASK] = {"task", 0, "NAME", .help = "only with this context.task"},
    [FILTER_BATCH] = {"batch", 0, "NAME", .help = "only from the batch of this name"},
    [FILTER_USER] = {"user", 0, "ID", .help = "only with this context.user_id"},
    [FILTER_AGENT] = {"agent", 0, "ID", .help = "only with this context.agent_id"},
    [FILTER_TENANT] = {"tenant", 0, "NAME", .help = "only this tenant's"},
    [FILTER_VERDICT] = {"verdict", 0, "VERDICT",
                        .help = "only with this verdict, such as wrong_answer"},
    [FILTER_STATUS] = {"status", 0, "STATUS", .help = "only with this status, such as timeout"},
    [FILTER_LANGUAGE] = {"language", 'l', "NAME", .help = "only in this language"},
};

static bool check_values(enum filter_key key, struct strings values, struct error *err)
{
    char label[32];
    text_format(label, sizeof label, "--%s", filter_flags[key].name);
    for (size_t i = 0; i < values.count; i++)
        if (!filter_check_value(key, label, values.items[i], err))
            return false;
    return true;
}

static bool read_times(struct audit_selection *selection, struct error *err)
{
    struct audit_filter *filter = &selection->filter;
    int64_t now_ms = clock_wall_ms();
    filter->has_since = selection->since_text;
    filter->has_until = selection->until_text;
    if (filter->has_since &&
        !timestamp_parse_human(selection->since_text, now_ms, &filter->since_wall_ms, err))
        return error_wrap(err, "--since");
    if (filter->has_until &&
        !timestamp_parse_human(selection->until_text, now_ms, &filter->until_wall_ms, err))
        return error_wrap(err, "--until");
    if (!filter->has_since || !filter->has_until || filter->since_wall_ms < filter->until_wall_ms)
        return true;
    return error_set(err, ERR_INVALID,
                     "--since %s is not before --until %s, so no run can match; a date means its "
                     "first moment, and an age counts back from now",
                     selection->since_text, selection->until_text);
}

static bool read_flags(struct audit_selection *selection, struct error *err)
{
    for (enum filter_key key = 0; key < FILTER_KEY_COUNT; key++)
        if (!check_values(key, selection->filter.values[key], err))
            return false;
    if (!read_times(selection, err))
        return false;
    if (!selection->limit_text)
        return true;
    return parse_count("limit", selection->limit_text, 0, MAX_COUNT, &selection->limit, err);
}

bool audit_selection_begin(struct audit_selection *selection, int argc, char **argv,
                           const struct command_help *help, const struct flag *flags)
{
    struct flag all[MAX_FLAGS + 1] = {0};
    size_t count = 0;
    for (; count < FILTER_KEY_COUNT; count++) {
        all[count] = filter_flags[count];
        all[count].texts = &selection->filter.values[count];
    }
    const struct flag shared[] = {
        {"since", 0, "TIME", "started then or later: 2h, 7d, 2030-01-31",
         .text = &selection->since_text},
        {"until", 0, "TIME", "started before then", .text = &selection->until_text},
        {"json", 0, NULL, "print JSON lines", .on = &selection->json},
    };
    for (size_t i = 0; i < ARRAY_LEN(shared); i++)
        all[count++] = shared[i];
    while (flags && flags->name && count < MAX_FLAGS)
        all[count++] = *flags++;
    if (!invocation_begin(&selection->call, argc, argv, help, all))
        return false;
    struct error err = {0};
    if (read_flags(selection, &err))
        return true;
    selection->call.exit_code = fail_usage(argv[0], "%s", err.message);
    return false;
}

/* The workers' settings may have a language that these lack, or may once have had it. */
bool audit_selection_resolve_language(struct audit_selection *selection, const char **name,
                                      struct error *err)
{
    const struct language *language = config_find_language(&selection->call.config, *name, err);
    if (language) {
        *name = language->name;
        return true;
    }
    struct audit_filter filter = {.values[FILTER_LANGUAGE] = {.items = name, .count = 1}};
    AUTO_CURSOR struct cursor cursor = {.db = selection->db, .filter = &filter, .limit = 1};
    struct record record;
    return cursor_next(&cursor, &record, err) && record.fields[RECORD_RUN].data;
}

bool audit_selection_connect(struct audit_selection *selection, struct error *err)
{
    struct schema_versions versions;
    selection->db = db_connect(selection->call.config.database.url, err);
    if (!selection->db || !schema_inspect(selection->db, &versions, err)) {
        err->code = ERR_UNAVAILABLE; /* Whatever is wrong there, the flags are not. */
        return false;
    }
    if (versions.found < versions.latest)
        return error_set(err, ERR_UNAVAILABLE, "the database %s: run `sandq migrate`",
                         versions.found ? "has an older format" : "has no audit yet");
    db_set_timeout(selection->db, QUERY_TIMEOUT_MS);
    if ((selection->reads_scoring || filter_reads_scoring(&selection->filter)) &&
        !scoring_backfill_finish(selection->db, err))
        return false;
    struct strings languages = selection->filter.values[FILTER_LANGUAGE];
    for (size_t i = 0; i < languages.count; i++)
        if (!audit_selection_resolve_language(selection, &languages.items[i], err))
            return false;
    return true;
}

void audit_selection_free(struct audit_selection *selection)
{
    db_close(selection->db);
    invocation_free(&selection->call);
}

int audit_end(bool ok, struct error *err)
{
    if (ok && finish_output(err))
        return 0;
    if (err->code == ERR_CONFLICT) /* A reader such as `head` has had enough. */
        return 0;
    int exit_code = fail(err);
    return err->code == ERR_INVALID ? EXIT_USAGE : exit_code;
}
