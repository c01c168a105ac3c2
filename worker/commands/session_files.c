/* `sandq session ls`, `stat`, `rm`, `mv` and `mkdir` show and change a session's files. */
#include "commands/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/session_listing.h"
#include "commands/session_invocation.h"
#include "common/json_write.h"
#include "common/text_table.h"

enum { ANY_NUMBER = 100000 };

static struct text_table *begin_table(bool is_long)
{
    static const struct text_table_column brief[] = {
        {.title = "TYPE"}, {.title = "SIZE", .right = true}, {.title = "PATH"}};
    static const struct text_table_column all[] = {{.title = "TYPE"},
                                                   {.title = "MODE", .right = true},
                                                   {.title = "MODIFIED"},
                                                   {.title = "SIZE", .right = true},
                                                   {.title = "PATH"}};
    return is_long ? text_table_begin(stdout, all, ARRAY_LEN(all))
                   : text_table_begin(stdout, brief, ARRAY_LEN(brief));
}

static void add_row(struct text_table *table, const struct file_view *entry, bool is_long)
{
    text_table_add_text(table, entry->type);
    if (is_long) {
        text_table_add_format(table, "%03o", entry->mode);
        text_table_add_text(table, entry->modified);
    }
    text_table_add_format(table, "%" PRIu64, entry->size);
    if (is_long && entry->target)
        text_table_add_format(table, "%s -> %s", entry->path, entry->target);
    else
        text_table_add_text(table, entry->path);
}

/* As the step gave it, but with names that are not percent-encoded. */
static void print_as_json(struct span json, const struct file_view *entry)
{
    AUTO_BUF struct buf line = {.max = 2 * json.len + KIB};
    json_open_object(&line, NULL);
    for (struct json_members it = {.rest = json}; json_next(&it);) {
        if (span_is(it.key, "\"path\""))
            json_put_text(&line, "path", entry->path);
        else if (span_is(it.key, "\"target\""))
            json_put_text(&line, "target", entry->target);
        else
            json_put_member(&line, it.key, it.value);
    }
    json_close_object(&line);
    print_json_line(buf_span(&line));
}

static int print_listing(struct session_listing *listing, bool json, bool is_long)
{
    struct error err = {0};
    bool has_entry = session_listing_next(listing, &err);
    struct text_table *table = json || err.code != ERR_NONE ? NULL : begin_table(is_long);
    bool is_whole = true;
    for (; has_entry && !ferror(stdout); has_entry = session_listing_next(listing, &err)) {
        if (table)
            add_row(table, &listing->entry, is_long);
        else
            print_as_json(listing->entry_json, &listing->entry);
        is_whole = is_whole && !listing->entry.incomplete;
    }
    if (table)
        text_table_end(table);
    if (err.code != ERR_NONE)
        return fail(&err);
    if (!is_whole || listing->has_gaps)
        print_note("there are more entries, in locked folders or with too long a path");
    return end_output(0);
}

static int ls_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session ls NAME [PATH] [FLAGS]",
        .about = "Lists a folder of a session, by default /sandbox.\n",
        .examples = "  sandq session ls work\n"
                    "  sandq session ls work /tmp -l --depth 2\n"
                    "  sandq session ls work out -R --json\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    bool json = false;
    bool is_long = false;
    bool recursive = false;
    const char *depth = NULL;
    const struct flag flags[] = {
        {"long", 'l', NULL, "show modes, times and links' targets", .on = &is_long},
        {"recursive", 'R', NULL, "list all that is below it", .on = &recursive},
        {"depth", 0, "N", "list that many levels", .text = &depth},
        {"json", 0, NULL, "print a line of JSON for each", .on = &json},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {.help = &help, .flags = flags, .max_operands = 1};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    AUTO_SESSION_LISTING struct session_listing listing = {
        .session = &session.client,
        .path = session.call.operands.count ? session.call.operands.items[0] : ".",
        .depth = recursive ? LISTING_ALL_LEVELS : 1,
    };
    struct error err = {0};
    if (depth && !parse_count("--depth", depth, 1, LISTING_ALL_LEVELS, &listing.depth, &err))
        return fail_usage(argv[0], "%s", err.message);
    return print_listing(&listing, json, is_long);
}

static int stat_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session stat NAME PATH [FLAGS]",
        .about = "Shows the type, mode, time and size of a session's file, folder or link.\n",
        .examples = "  sandq session stat work out/report.pdf --json\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    bool json = false;
    const struct flag flags[] = {
        {"json", 0, NULL, "print it as JSON", .on = &json},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {
        .help = &help, .flags = flags, .min_operands = 1, .max_operands = 1};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    struct file_view entry = {0};
    struct error err = {0};
    if (!session_stat(&session.client, session.call.operands.items[0], &result, &entry, &err))
        return fail(&err);
    if (json) {
        for (struct json_members it = {.rest = result.view.files_json}; json_next(&it);)
            print_as_json(it.value, &entry);
    } else {
        struct text_table *table = begin_table(true);
        add_row(table, &entry, true);
        text_table_end(table);
    }
    return end_output(0);
}

struct path_step {
    const char *op;
    const char *to; /* May be NULL. */
    bool recursive;
    const char *harmless_reason; /* Of a refusal that is no failure. May be NULL. */
};

static bool is_folder(const struct session_client *session, const char *path)
{
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    struct file_view entry = {0};
    return session_stat(session, path, &result, &entry, &(struct error){0}) &&
           file_view_leads_to_folder(&entry);
}

/* A refusal does not stop the rest. Returns the exit code. */
static int send_for_each(const struct session_client *session, struct path_step step,
                         struct strings paths)
{
    int exit_code = 0;
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_BUF struct buf job = session_client_begin_files(session, step.op);
        AUTO_RECEIVED_RESULT struct received_result result = {0};
        struct error err = {0};
        session_client_put_name(&job, "path", paths.items[i]);
        if (step.to)
            session_client_put_name(&job, "to", step.to);
        if (step.recursive)
            json_put_bool(&job, "recursive", true);
        if (session_client_call(session, &job, &result, &err))
            continue;
        const char *reason = result.view.error_reason ?: "";
        if (step.harmless_reason && strcmp(reason, step.harmless_reason) == 0 &&
            (strcmp(reason, "exists") != 0 || is_folder(session, paths.items[i])))
            continue;
        exit_code = fail(&err);
        if (err.code != ERR_INVALID)
            break;
    }
    return exit_code;
}

static int rm_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session rm NAME PATH... [FLAGS]",
        .about = "Removes files, links and empty folders of a session.\n",
        .examples = "  sandq session rm work old.csv\n"
                    "  sandq session rm work -r -f build /tmp/cache\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    struct path_step step = {.op = "session.remove"};
    bool force = false;
    const struct flag flags[] = {
        {"recursive", 'r', NULL, "remove folders with all that is in them", .on = &step.recursive},
        {"force", 'f', NULL, "succeed if one is not there", .on = &force},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {
        .help = &help, .flags = flags, .min_operands = 1, .max_operands = ANY_NUMBER};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    step.harmless_reason = force ? "not_found" : NULL;
    return send_for_each(&session.client, step, session.call.operands);
}

static int mv_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session mv NAME PATH NEW-PATH [FLAGS]",
        .about = "Moves a session's file or folder. If NEW-PATH ends in a slash, it goes inside.\n",
        .examples = "  sandq session mv work draft.md report.md\n"
                    "  sandq session mv work /tmp/build out/\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sending), {0}};
    struct session_syntax syntax = {
        .help = &help, .flags = flags, .min_operands = 1, .max_operands = 2};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    struct strings operands = session.call.operands;
    if (operands.count < 2)
        return fail_usage(argv[0], "give the new path too");
    struct path_step step = {
        .op = "session.move",
        .to = session_path_for_copy(operands.items[0], operands.items[1], &session.call.arena),
    };
    return send_for_each(&session.client, step,
                         (struct strings){.items = operands.items, .count = 1});
}

static int mkdir_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session mkdir NAME PATH... [FLAGS]",
        .about = "Makes folders in a session, with any that are missing above them.\n",
        .examples = "  sandq session mkdir work out/figures\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    bool may_exist = false;
    const struct flag flags[] = {
        {"may-exist", 'p', NULL, "succeed if one is there already", .on = &may_exist},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {
        .help = &help, .flags = flags, .min_operands = 1, .max_operands = ANY_NUMBER};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    struct path_step step = {.op = "session.mkdir", .harmless_reason = may_exist ? "exists" : NULL};
    return send_for_each(&session.client, step, session.call.operands);
}

const struct command session_ls_command = {
    .name = "ls",
    .summary = "list its files",
    .run = ls_main,
};

const struct command session_stat_command = {
    .name = "stat",
    .summary = "describe one of them",
    .run = stat_main,
};

const struct command session_rm_command = {
    .name = "rm",
    .summary = "remove files or folders",
    .run = rm_main,
};

const struct command session_mv_command = {
    .name = "mv",
    .summary = "move a file or a folder",
    .run = mv_main,
};

const struct command session_mkdir_command = {
    .name = "mkdir",
    .summary = "make folders",
    .run = mkdir_main,
};
