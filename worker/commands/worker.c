/* `sandq worker` starts the daemon of daemon/worker.h. */
#include "daemon/worker.h"

#include <malloc.h>
#include <stdlib.h>

#include "commands/command.h"
#include "commands/interrupts.h"
#include "common/log.h"

static const char about[] =
    "Takes jobs from the queue, runs them, records them and replies. It brings the database up\n"
    "to date and declares the queues by itself. Start more workers to do more.\n"
    "SIGTERM or Ctrl-C lets running jobs finish; a second one hands them back to the queue.\n";

static const struct command_help help = {
    .usage = "worker [FLAGS]",
    .about = about,
    .examples =
        "  SANDQ_AMQP_URL=amqp://sandq:secret@broker \\\n"
        "  SANDQ_DATABASE_URL=postgresql://sandq:secret@db/sandq sandq worker\n"
        "  sandq worker --config /etc/sandq/sandq.cfg --concurrency 16 --listen 127.0.0.1:9464\n",
    .no_operands = true,
};

static int run(int argc, char **argv)
{
    const struct flag flags[] = {
        {"concurrency", 'j', "N", "jobs that run at once", .setting = "worker.concurrency"},
        {"listen", 0, "HOST:PORT", "serve /metrics and /healthz", .setting = "worker.listen"},
        LOG_FLAGS,
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;

    tune_process_for_serving();
    mallopt(M_ARENA_MAX, 2); /* Or each slot's thread would keep freed memory of its own. */
    AUTO_FD int signals = interrupts_catch_for_serving();
    struct error err = {0};
    if (worker_run(&call.config, signals, &err))
        return EXIT_SUCCESS;
    log_error("%s", err.message);
    return EXIT_FAILURE;
}

const struct command worker_command = {
    .name = "worker",
    .summary = "take jobs from the queue and run them",
    .run = run,
};
