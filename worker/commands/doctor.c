#include <inttypes.h>
#include <stdio.h>

#include "audit/migrate.h"
#include "broker/topology.h"
#include "commands/command.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "pipeline/local.h"

static const struct command_help help = {
    "doctor [FLAGS]",
    "Checks this machine's set-up by using it: reaches Docker, the database and the broker, runs\n"
    "a program in each language, and provokes a timeout and a real out-of-memory kill to see\n"
    "that this engine's limits are enforced and reported. Exits 1 if anything fails.\n",
    "  sandq doctor\n  sandq doctor --local\n",
};

/* Prints one line, and returns `ok`. */
static bool report(const char *subject, bool ok, const struct buf *found, const struct error *err)
{
    AUTO_BUF struct buf line = {.max = 8 * KIB};
    utf8_add_escaped(&line, ok ? buf_span(found) : span_of(err->message));
    printf("%-5s %-13s %s\n", ok ? "ok" : "FAIL", subject, buf_text(&line));
    fflush(stdout);
    return ok;
}

struct trial {
    const char *subject, *language, *code, *limits;
    const char *status, *meaning; /* What should come of it, and what that shows. */
    bool uses_cpu;
};

static bool judge(const struct trial *trial, struct span result, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct span status = json_string(json_get(result, "status"), &arena);
    const char *cause = json_string(json_get(json_get(result, "error"), "message"), &arena).data;
    if (!span_is(status, trial->status))
        return error_set(err, ERR_SYSTEM, "expected %s, got %s: %s", trial->status,
                         status.data ?: "nothing",
                         cause ?: json_string(json_get(result, "stderr"), &arena).data ?: "");
    return !trial->uses_cpu || json_number(json_get(json_get(result, "usage"), "cpu_ms")) > 0 ||
           error_set(err, ERR_SYSTEM, "the container's cgroup shows no CPU time");
}

static bool run_trial(struct pipeline *pipeline, const struct trial *trial)
{
    AUTO_BUF struct buf job = {.max = 4 * KIB};
    json_open_object(&job, NULL);
    json_put_text(&job, "language", trial->language);
    json_put_text(&job, "code", trial->code);
    json_put_raw(&job, "limits", span_of(trial->limits));
    json_close_object(&job);

    AUTO_BUF struct buf result = {.max = config_max_message(pipeline->runner.config)};
    AUTO_BUF struct buf found = {.max = KIB};
    buf_add_text(&found, trial->meaning);
    struct error err = {0};
    bool ok = local_run(pipeline, buf_span(&job), -1, &result, &err) &&
              judge(trial, buf_span(&result), &err);
    return report(trial->subject, ok, &found, &err);
}

static bool check_sandboxes(struct pipeline *pipeline, const struct config *config)
{
    static const struct trial limits[] = {
        {"memory limit", "bash", "hog=$(head -c 256m /dev/zero | tr '\\0' x)", "{\"memory_mb\":32}",
         "memory_limit", "a memory hog was killed, and reported as memory_limit", false},
        {"time limit", "bash", "while :; do :; done", "{\"timeout_ms\":300}", "timeout",
         "an endless loop was stopped, and its CPU time measured", true},
    };
    bool ok = true;
    for (size_t i = 0; i < config->languages.count; i++) {
        const struct language *language = config->languages.items[i];
        char meaning[300];
        text_format(meaning, sizeof meaning, "runs on %s", language->image);
        ok &= run_trial(pipeline, &(struct trial){language->name, language->name, "", NULL, "ok",
                                                  meaning, false});
    }
    for (size_t i = 0; i < ARRAY_LEN(limits); i++)
        ok &= run_trial(pipeline, &limits[i]);
    return ok;
}

static bool check_engine(const struct config *config)
{
    AUTO_BUF struct buf found = {.max = KIB};
    struct error err = {0};
    struct pipeline pipeline;
    bool reached = local_open(&pipeline, config, &err) &&
                   docker_describe(pipeline.runner.engine.docker, &found, &err);
    bool ok = report("docker", reached, &found, &err) && check_sandboxes(&pipeline, config);
    local_close(&pipeline);
    return ok;
}

static bool check_database(const struct config *config)
{
    AUTO_BUF struct buf found = {.max = KIB};
    struct error err = {0};
    struct schema_versions versions = {0};
    struct db *db = db_connect(config->database.url, &err);
    bool ok = db && schema_inspect(db, &versions, &err);
    db_close(db);
    buf_printf(&found, "format %" PRId64 "%s", versions.found,
               versions.found < versions.latest ? "; a worker or `sandq migrate` will update it"
                                                : "");
    return report("database", ok, &found, &err);
}

static bool check_broker(const struct config *config)
{
    AUTO_BUF struct buf found = {.max = KIB};
    struct error err = {0};
    struct queue_depth depth = {0};
    struct broker *broker = broker_connect(config, "sandq doctor", &err);
    bool ok =
        broker && (topology_measure(broker, QUEUE_JOBS, &depth, &err) || err.code == ERR_NOT_FOUND);
    broker_close(broker);
    buf_printf(&found, "%s has %u waiting, and %s", topology_name(config, QUEUE_JOBS).text,
               depth.messages, depth.consumers ? "a worker" : "no worker: start `sandq worker`");
    return report("broker", ok, &found, &err);
}

static int run(int argc, char **argv)
{
    bool local = false;
    const struct flag flags[] = {
        {"local", 0, NULL, "check only what `run --local` needs", .on = &local},
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    if (call.operands.count)
        return fail_usage(argv[0], "unexpected \"%s\"", call.operands.items[0]);
    bool ok = check_engine(&call.config);
    if (!local) {
        ok &= check_database(&call.config);
        ok &= check_broker(&call.config);
    }
    return !ok;
}

const struct command doctor_command = {"doctor", "check the set-up, and say what to fix", run};
