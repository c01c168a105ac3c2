/* `sandq session snapshot`, `snapshots` and `delete-snapshot`. */
#include <stdio.h>
#include <stdlib.h>

#include "client/blob_client.h"
#include "commands/session.h"
#include "commands/session_invocation.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/text_table.h"

static const char snapshot_about[] =
    "Stores the session's files, packages and variables under a name, in place of any snapshot\n"
    "that has it. The session goes on. What could not be kept is named on standard error.\n";

static int snapshot_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session snapshot NAME SNAPSHOT [FLAGS]",
        .about = snapshot_about,
        .examples = "  sandq session snapshot work task-1\n"
                    "  sandq session open attempt-1 --from task-1\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sending), {0}};
    struct session_syntax syntax = {.help = &help, .flags = flags, .max_operands = 1};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    if (session.call.operands.count == 0)
        return fail_usage(argv[0], "name the session and the snapshot");
    AUTO_BUF struct buf job = session_client_begin(&session.client, "session.snapshot", NULL);
    json_put_text(&job, "snapshot", session.call.operands.items[0]);
    return session_invocation_send(&session, &job);
}

static const char *const column_fields[] = {"snapshot", "session", "language", "size", "taken_at"};

static void add_row(struct text_table *table, struct span snapshot)
{
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(column_fields); i++) {
        struct span value = json_get(snapshot, column_fields[i]);
        text_table_add_span(table, json_type_of(value) == JSON_STRING ? json_string(value, &arena)
                                                                      : value);
    }
}

/* With no table, it prints JSON. */
static bool print_pages(struct blob_client *client, struct text_table *table, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *after = NULL;
    do {
        struct span page = {0};
        if (!blob_client_list_snapshots(client, after, &page, err))
            return false;
        for (struct json_members item = {.rest = json_get(page, "snapshots")}; json_next(&item);) {
            if (table)
                add_row(table, item.value);
            else
                print_json_line(item.value);
        }
        after = json_string(json_get(page, "next"), &arena).data;
    } while (after);
    return true;
}

static int snapshots_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session snapshots [FLAGS]",
        .about = "Lists the tenant's snapshots, by name.\n",
        .examples = "  sandq session snapshots\n"
                    "  sandq session snapshots --tenant acme --json\n",
        .no_operands = true,
        .operand_advice = "`sandq session snapshot` takes one",
    };
    static const struct text_table_column columns[ARRAY_LEN(column_fields)] = {
        {.title = "SNAPSHOT"},
        {.title = "SESSION"},
        {.title = "LANGUAGE"},
        {.title = "BYTES", .right = true},
        {.title = "TAKEN"}};
    struct blob_client_options options = {.cancel_fd = -1};
    bool as_json = false;
    const struct flag flags[] = {
        {"tenant", 0, "NAME", "default: default", .text = &options.tenant},
        {"json", 0, NULL, "print a line of JSON for each", .on = &as_json},
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    AUTO_BLOB_CLIENT struct blob_client *client = blob_client_create(&call.config, &options);
    struct text_table *table =
        as_json ? NULL : text_table_begin(stdout, columns, ARRAY_LEN(columns));
    struct error err = {0};
    bool ok = print_pages(client, table, &err);
    if (table)
        text_table_end(table);
    return end_output(ok ? EXIT_SUCCESS : fail(&err));
}

static int delete_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session delete-snapshot SNAPSHOT... [FLAGS]",
        .about = "Deletes snapshots, and gives their room in the quota back. Their forks go on.\n",
        .examples = "  sandq session delete-snapshot task-1\n",
    };
    struct blob_client_options options = {.cancel_fd = -1};
    const struct flag flags[] = {
        {"tenant", 0, "NAME", "default: default", .text = &options.tenant},
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    if (call.operands.count == 0)
        return fail_usage(argv[0], "name a snapshot");
    AUTO_BLOB_CLIENT struct blob_client *client = blob_client_create(&call.config, &options);
    int exit_code = EXIT_SUCCESS;
    for (size_t i = 0; i < call.operands.count; i++) {
        struct error err = {0};
        if (blob_client_delete_snapshot(client, call.operands.items[i], &err))
            continue;
        exit_code = fail(&err);
        if (err.code != ERR_NOT_FOUND)
            break;
    }
    return exit_code;
}

const struct command session_snapshot_command = {
    .name = "snapshot",
    .summary = "store its state, to open other sessions from",
    .run = snapshot_main,
};

const struct command session_snapshots_command = {
    .name = "snapshots",
    .summary = "list the snapshots",
    .run = snapshots_main,
};

const struct command session_delete_snapshot_command = {
    .name = "delete-snapshot",
    .summary = "delete snapshots",
    .run = delete_main,
};
