/* `sandq session interpreter` and `interpreters` act on a session's interpreters. */
#include "commands/session.h"

#include <stdio.h>
#include <string.h>

#include "commands/session_invocation.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/text_table.h"
#include "job/job.h"

/* NULL if there is no such action. */
static const char *op_of_action(const char *action)
{
    for (enum op op = 0; op < OP_COUNT; op++)
        if (op_changes_interpreters(op) && strcmp(strchr(op_name(op), '.') + 1, action) == 0)
            return op_name(op);
    return NULL;
}

static int interpreter_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session interpreter NAME start|restart|stop INTERPRETER [FLAGS]",
        .about = "Starts, restarts or stops an interpreter. Each has its own variables, and all "
                 "share the\nsession's files.\n",
        .examples = "  sandq session interpreter work start scratch -l python --cwd drafts\n"
                    "  sandq session run work --interpreter scratch -c 'x = 1'\n"
                    "  sandq session interpreter work restart python\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const char *language = NULL;
    const char *cwd = NULL;
    const struct flag flags[] = {
        {"language", 'l', "NAME", "what a new one runs", .text = &language},
        {"cwd", 0, "WHERE", "the folder that it starts in", .text = &cwd},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {.help = &help, .flags = flags, .max_operands = 2};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    struct strings operands = session.call.operands;
    const char *op = operands.count == 2 ? op_of_action(operands.items[0]) : NULL;
    if (!op)
        return fail_usage(argv[0], "give the session, start, restart or stop, and the interpreter");
    AUTO_BUF struct buf job = session_client_begin(&session.client, op, NULL);
    json_put_text(&job, "interpreter", operands.items[1]);
    if (language)
        json_put_text(&job, "language", language);
    if (cwd)
        json_put_text(&job, "cwd", cwd);
    return session_invocation_send(&session, &job);
}

static void print_interpreters(struct span interpreters)
{
    static const char *const fields[] = {"interpreter", "language", "cwd"};
    static const struct text_table_column columns[] = {
        {.title = "INTERPRETER"}, {.title = "LANGUAGE"}, {.title = "FOLDER"}};
    AUTO_ARENA struct arena arena = {0};
    struct text_table *table = text_table_begin(stdout, columns, ARRAY_LEN(columns));
    for (struct json_members it = {.rest = interpreters}; json_next(&it);)
        for (size_t i = 0; i < ARRAY_LEN(fields); i++)
            text_table_add_span(table, json_string(json_get(it.value, fields[i]), &arena));
    text_table_end(table);
}

static int interpreters_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session interpreters NAME [FLAGS]",
        .about = "Lists a session's default interpreters, and then those that were started.\n",
        .examples = "  sandq session interpreters work\n",
    };
    return session_invocation_list(argc, argv,
                                   &(struct listing_command){.help = &help,
                                                             .op = "interpreter.list",
                                                             .field = "interpreters",
                                                             .print = print_interpreters});
}

const struct command session_interpreter_command = {
    .name = "interpreter",
    .summary = "start, restart or stop an interpreter",
    .run = interpreter_main,
};

const struct command session_interpreters_command = {
    .name = "interpreters",
    .summary = "list its interpreters",
    .run = interpreters_main,
};
