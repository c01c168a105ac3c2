/* `sandq mcp` starts the server of mcp/server.h. */
#include "mcp/server.h"

#include <string.h>

#include "client/installed.h"
#include "commands/interrupts.h"
#include "commands/job_flags.h"
#include "config/versions.h"

/* Leaves room for a language after it. */
enum { MAX_NAME_BYTES = 200 };

static const char about[] =
    "Serves the Model Context Protocol on standard input and output, for an MCP host to start.\n"
    "Its tools run code and processes, and write, read, edit and list files. They share a\n"
    "session, which opens with the first call and closes with the connection, unless it is\n"
    "named with --session. The flags set that session up.\n";

static const struct command_help help = {
    .usage = "mcp [FLAGS]",
    .about = about,
    .examples = "  sandq mcp --local\n"
                "  sandq mcp --session project\n"
                "  sandq mcp --user ada --agent desktop --memory-mb 2048 -d scipy\n",
    .no_operands = true,
};

static int run(int argc, char **argv)
{
    const char *language = "python";
    const char *name = NULL;
    struct job_sender_options sending = {.could_be_local = true};
    struct job_flags settings = {0};
    const struct flag flags[] = {
        LOCAL_FLAG(sending),
        {"language", 'l', "NAME", "the session's; default: python", .text = &language},
        {"session", 0, "NAME", "keep the sandbox when the host restarts", .text = &name},
        SANDBOX_FLAGS(settings),
        IDLE_FLAG(settings),
        SENDER_FLAGS(sending),
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    if (name && sending.local)
        return fail_usage(argv[0], "--session needs workers, since the sandbox of --local ends "
                                   "with this process; leave one of them out");
    if (name && (!*name || strlen(name) > MAX_NAME_BYTES))
        return fail_usage(argv[0], "--session: a name has 1 to %d bytes", MAX_NAME_BYTES);

    /* A host may be closed overnight. A session that is idle gives way by being paused. */
    char max_age_s[16];
    text_format(max_age_s, sizeof max_age_s, "%u", call.config.sessions.max_age_s);
    if (name && !settings.idle_timeout_s)
        settings.idle_timeout_s = max_age_s;

    /* A version, packages and an image suit one language, and only sessions can be idle. */
    struct job_flags side = settings;
    side.version = NULL;
    side.image = NULL;
    side.dependencies = (struct strings){0};
    struct job_flags plain = side;
    plain.idle_timeout_s = NULL;

    struct error err = {0};
    AUTO_BUF struct buf for_main = {0};
    AUTO_BUF struct buf for_side = {0};
    AUTO_BUF struct buf for_jobs = {0};
    const struct language *chosen = config_find_language(&call.config, language, &err);
    if (!chosen || !job_flags_encode(&settings, &for_main, &err) ||
        !job_flags_encode(&side, &for_side, &err) || !job_flags_encode(&plain, &for_jobs, &err))
        return fail_usage(argv[0], "%s", err.message);
    if (settings.version && !settings.image && !versions_find(chosen, settings.version, &err))
        return fail_usage(argv[0], "--version: %s", err.message);
    if (!chosen->kernel.count)
        return fail_usage(argv[0], "%s has no sessions; leave -l out, and run_code still runs it",
                          chosen->name);

    AUTO_BUF struct buf reports = {0};
    installed_read_reports(&call.config, sending.local, &reports);
    AUTO_FD int interrupts = interrupts_catch();
    struct mcp_sessions_options options = {
        .language = chosen,
        .name = name,
        .tenant = sending.tenant,
        .toolchain_reports = buf_span(&reports),
        .main_settings = buf_span(&for_main),
        .side_settings = buf_span(&for_side),
        .job_settings = buf_span(&for_jobs),
    };
    mcp_serve(&call.config, sending, &options, interrupts);
    return 0;
}

const struct command mcp_command = {
    .name = "mcp",
    .summary = "serve an MCP host on standard input and output",
    .run = run,
};
