/* `sandq session` hands over to its subcommands. `open`, `run` and `close` are here. */
#include "commands/session.h"

#include "commands/command_group.h"
#include "commands/run_build_job.h"
#include "commands/run_output.h"
#include "commands/session_invocation.h"
#include "commands/upload_meter.h"
#include "common/json_write.h"

static int open_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session open NAME [FLAGS]",
        .about = "Opens a session. Opening it again with the same flags does no harm.\n",
        .examples = "  sandq session open work\n"
                    "  sandq session open web -l typescript -d zod --idle-timeout-s 600\n"
                    "  sandq session open attempt-1 --from task-1 --memory-mb 1024\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const char *language = NULL;
    const char *from = NULL;
    struct job_flags settings = {0};
    const struct flag flags[] = {
        {"language", 'l', "NAME", "default: python", .text = &language},
        {"from", 0, "SNAPSHOT", "start with its state and its settings, but for limits",
         .text = &from},
        SANDBOX_FLAGS(settings),
        IDLE_FLAG(settings),
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {.help = &help, .flags = flags};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    struct error err = {0};
    AUTO_BUF struct buf fields = {0};
    if (!job_flags_encode(&settings, &fields, &err))
        return fail_usage(argv[0], "%s", err.message);
    AUTO_BUF struct buf job = session_client_begin(&session.client, "session.open", NULL);
    if (from)
        json_put_text(&job, "from", from);
    if (language || !from)
        json_put_text(&job, "language", language ?: "python");
    job_add_fields(&job, buf_span(&fields));
    return session_invocation_send(&session, &job);
}

static const char run_about[] =
    "Runs a turn, and prints its output and then its last expression's value. Standard input,\n"
    "Ctrl-C and the exit code are as for `sandq run`.\n";

static int run_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session run NAME FILE [FLAGS]\n       sandq session run NAME -c CODE [FLAGS]",
        .about = run_about,
        .examples = "  sandq session run work -c 'total = 6 * 7'\n"
                    "  sandq session run work plot.py --save figures\n"
                    "  sandq session run work -l bash -c 'ls -l'\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    AUTO_FD int interrupts = interrupts_open();
    struct run_args options = {0};
    const char *interpreter = NULL;
    struct output_options output_options = {.interrupts = interrupts};
    const struct flag flags[] = {
        {"language", 'l', "NAME", "default: the session's own", .text = &options.language},
        {"interpreter", 0, "NAME", "default: the language's own", .text = &interpreter},
        {"env", 'e', "NAME=VALUE", "set a variable for this turn", .texts = &options.flags.env},
        PROGRAM_FLAGS(options),
        OUTPUT_FLAGS(output_options),
        TURN_FLAGS(options.flags),
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {.help = &help, .flags = flags, .max_operands = 1};
    session.sending =
        (struct job_sender_options){.uploads_inputs = true, .on_upload = upload_meter_update};
    if (!session_invocation_begin(&session, argc, argv, &syntax, interrupts))
        return session.call.exit_code;
    options.operands = session.call.operands;
    struct error err = {0};
    AUTO_BUF struct buf job = session_client_begin(&session.client, NULL, options.id);
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    struct run_target target = {
        .config = &session.call.config, .sender = session.client.sender, .is_turn = true};
    if (interpreter)
        json_put_text(&job, "interpreter", interpreter);
    if (!run_job_build(&options, &target, &job, &err))
        return run_job_fail(argv[0], &err);
    return run_and_show(session.client.sender, &job, &output_options, &result);
}

static int close_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session close NAME [FLAGS]",
        .about = "Ends a session, with its processes and files.\n",
        .examples = "  sandq session close work\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sending), {0}};
    struct session_syntax syntax = {.help = &help, .flags = flags};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    struct error err = {0};
    if (!session_client_close(&session.client, &err))
        return fail(&err);
    return 0;
}

static int pause_main(int argc, char **argv)
{
    static const struct command_help help = {
        .usage = "session pause NAME [FLAGS]",
        .about = "Stores a session and frees its container. Its processes end, and its next step\n"
                 "wakes it.\n",
        .examples = "  sandq session pause work\n",
    };
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    const struct flag flags[] = {SENDER_FLAGS(session.sending), {0}};
    struct session_syntax syntax = {.help = &help, .flags = flags};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    AUTO_BUF struct buf job = session_client_begin(&session.client, "session.pause", NULL);
    return session_invocation_send(&session, &job);
}

static const struct command session_open_command = {
    .name = "open",
    .summary = "start a session",
    .run = open_main,
};

static const struct command session_run_command = {
    .name = "run",
    .summary = "run code in it",
    .run = run_main,
};

static const struct command session_pause_command = {
    .name = "pause",
    .summary = "store it, and free its container",
    .run = pause_main,
};

static const struct command session_close_command = {
    .name = "close",
    .summary = "end it",
    .run = close_main,
};

static const struct command *const subcommands[] = {
    &session_open_command,     &session_run_command,         &session_prompt_command,
    &session_put_command,      &session_get_command,         &session_ls_command,
    &session_stat_command,     &session_mkdir_command,       &session_mv_command,
    &session_rm_command,       &session_start_command,       &session_read_command,
    &session_write_command,    &session_resize_command,      &session_kill_command,
    &session_ps_command,       &session_interpreter_command, &session_interpreters_command,
    &session_snapshot_command, &session_snapshots_command,   &session_delete_snapshot_command,
    &session_pause_command,    &session_close_command,       &session_list_command,
};

static int run(int argc, char **argv)
{
    static const struct command_group group = {
        .members = subcommands,
        .count = ARRAY_LEN(subcommands),
        .before = "Usage: sandq session COMMAND [NAME] [FLAGS]\n\n"
                  "Works in a sandbox that keeps its variables and files between turns.\n",
        .after = "Examples:\n"
                 "  sandq session open work && sandq session put work sales.csv\n"
                 "  sandq session run work -c 'import pandas; "
                 "pandas.read_csv(\"sales.csv\").describe()'\n"
                 "  sandq session prompt --local\n",
    };
    return command_group_run(&group, argc, argv);
}

const struct command session_command = {
    .name = "session",
    .summary = "work in a sandbox that remembers",
    .run = run,
};
