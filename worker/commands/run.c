#include <signal.h>
#include <stdio.h>

#include "client/client.h"
#include "commands/run_job.h"
#include "commands/run_result.h"
#include "common/thread.h"
#include "pipeline/local.h"

static const struct command_help help = {
    "run FILE [FLAGS] [-- ARGS]\n       sandq run -l LANGUAGE -c CODE [FLAGS] [-- ARGS]",
    "Runs one program in a sandbox, and behaves as it would: the same streams and exit code.\n"
    "Standard input goes to the program unless it is a terminal. Ctrl-C cancels the job.\n"
    "The exit code is 124 after a timeout, and 125 if the program could not be run.\n",
    "  sandq run analysis.py --file data.csv --save out\n"
    "  sandq run -l js -c 'console.log(6*7)' --json\n"
    "  echo hello | sandq run --local -l bash -c 'tr a-z A-Z'\n",
};

static bool await_result(struct client *client, const struct cancel_request *identity,
                         int interrupts, struct buf *result, struct error *err)
{
    struct answer answer = {0};
    while (!answer.arrived) {
        if (!client_await(client, BROKER_POLL_MS, interrupts, &answer, err))
            return false;
        if (!answer.arrived && fd_wait_readable(interrupts, 0))
            return client_cancel(client, identity, err) &&
                   error_set(err, ERR_CONFLICT, "asked the workers to cancel %s", identity->id);
    }
    buf_free(result);
    *result = answer.result;
    return true;
}

static bool run_queued(const struct config *config, const struct run_options *options,
                       struct span job, int interrupts, struct buf *result, struct error *err)
{
    struct client *client = client_open(config, QUEUE_JOBS, err);
    if (!client)
        return error_append(err, ". With --local, only Docker is needed");
    bool ok = client_submit(client, job, 1, err) &&
              await_result(client, &(struct cancel_request){options->tenant, options->id},
                           interrupts, result, err);
    client_close(client);
    return ok;
}

static bool run_here(const struct config *config, struct span job, int interrupts,
                     struct buf *result, struct error *err)
{
    struct pipeline pipeline;
    bool ok =
        local_open(&pipeline, config, err) && local_run(&pipeline, job, interrupts, result, err);
    local_close(&pipeline);
    return ok;
}

struct manner {
    bool local, json;
    const char *save;
};

static int submit(const struct config *config, const struct run_options *options,
                  const struct manner *manner)
{
    struct error err = {0};
    AUTO_BUF struct buf job = {.max = config_max_message(config)};
    AUTO_BUF struct buf result = {.max = config_max_message(config)};
    if (!run_job_build(options, config, &job, &err))
        return fail_usage("run", "%s", err.message);

    AUTO_FD int interrupts = catch_interrupts();
    bool ok = manner->local
                  ? run_here(config, buf_span(&job), interrupts, &result, &err)
                  : run_queued(config, options, buf_span(&job), interrupts, &result, &err);
    if (ok && manner->json)
        puts(buf_text(&result));
    else if (ok)
        run_result_print(buf_span(&result));
    ok = ok && (!manner->save || run_result_save(buf_span(&result), manner->save, &err));
    if (!ok)
        print_note("%s", err.message);
    if (fd_wait_readable(interrupts, 0))
        return 128 + SIGINT;
    return ok ? run_result_exit_code(buf_span(&result)) : EXIT_NOT_RUN;
}

static int run(int argc, char **argv)
{
    char new_id[UUID_SIZE];
    uuid_generate(new_id);
    struct run_options job = {.id = new_id, .tenant = DEFAULT_TENANT};
    struct manner manner = {0};
    const struct flag flags[] = {
        {"language", 'l', "NAME", "default: by the file's ending", .text = &job.language},
        {"code", 'c', "CODE", "the program, in place of a file", .text = &job.code},
        {"local", 0, NULL, "use Docker alone: no broker, no audit", .on = &manner.local},
        {"json", 0, NULL, "print the whole result as JSON", .on = &manner.json},
        {"no-stdin", 'n', NULL, "do not read standard input", .on = &job.no_stdin},
        {"file", 'f', "PATH", "put this file beside the program", .texts = &job.files},
        {"save", 0, "FOLDER", "write the files that it made there", .text = &manner.save},
        {"env", 'e', "NAME=VALUE", "set a variable", .texts = &job.env},
        {"input", 0, "JSON", "the program's INPUT_DATA", .text = &job.input},
        {"timeout-ms", 0, "N", "limit the time", .text = &job.timeout_ms},
        {"memory-mb", 0, "N", "limit the memory", .text = &job.memory_mb},
        {"cpus", 0, "N", "limit the CPUs", .text = &job.cpus},
        {"image", 0, "NAME", "an image that the operator permits", .text = &job.image},
        {"fresh", 0, NULL, "use a container that no other job uses", .on = &job.fresh},
        {"id", 0, "ID", "the same id gets the stored result", .text = &job.id},
        {"tenant", 0, "NAME", "default: default", .text = &job.tenant},
        {"user", 0, "ID", "who asked, for the audit", .text = &job.user},
        {"agent", 0, "ID", "which agent asked, for the audit", .text = &job.agent},
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    job.operands = call.operands;
    if (!job.code && job.operands.count == 0)
        return fail_usage(argv[0], "name a file to run, or give the code with -c");
    return submit(&call.config, &job, &manner);
}

const struct command run_command = {"run", "run one program, and behave as it would", run};
