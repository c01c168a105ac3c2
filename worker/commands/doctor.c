#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "broker/topology.h"
#include "commands/command.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "db/migrate.h"
#include "pipeline/local.h"
#include "sandbox/images.h"

static const struct command_help help = {
    "doctor [FLAGS]",
    "Checks this machine's set-up by using it: reaches Docker, the database and the broker, runs\n"
    "a program in each language, and provokes a timeout and a real out-of-memory kill to see\n"
    "that this engine's limits are enforced and reported. Exits 1 if anything fails.\n"
    "A language whose sandq.local image is not built is marked \"-\", and is no failure.\n",
    .examples = "  sandq doctor\n  sandq doctor --local\n",
    .no_operands = true,
};

static void print_check(const char *verdict, const char *subject, const char *text)
{
    AUTO_BUF struct buf line = {.max = 8 * KIB};
    utf8_add_escaped(&line, span_of(text));
    printf("%-5s %-13s %s\n", verdict, subject, buf_text(&line));
    fflush(stdout);
}

/* Prints one line, and returns `ok`. */
static bool report(const char *subject, bool ok, const char *found, const struct error *err)
{
    print_check(ok ? "ok" : "FAIL", subject, ok ? found : err->message);
    return ok;
}

/* What came of a trial job. */
struct outcome {
    char status[32], error_code[32];
    double exit_code, cpu_ms;
    struct error cause;
};

static void read_outcome(struct span result, struct outcome *outcome)
{
    AUTO_ARENA struct arena arena = {0};
    struct span error = json_get(result, "error");
    const char *message = json_string(json_get(error, "message"), &arena).data;
    const char *output = json_string(json_get(result, "stderr"), &arena).data;
    text_format(outcome->status, sizeof outcome->status, "%s",
                json_string(json_get(result, "status"), &arena).data ?: "");
    text_format(outcome->error_code, sizeof outcome->error_code, "%s",
                json_string(json_get(error, "code"), &arena).data ?: "");
    outcome->exit_code = json_number(json_get(result, "exit_code"));
    outcome->cpu_ms = json_number(json_get(json_get(result, "usage"), "cpu_ms"));
    error_format(&outcome->cause, ERR_SYSTEM, "%s",
                 is_set(output) ? output : message ?: "it said nothing");
}

static struct outcome try_job(struct pipeline *pipeline, const char *language, const char *code,
                              const char *limits)
{
    AUTO_BUF struct buf job = {.max = 4 * KIB};
    json_open_object(&job, NULL);
    json_put_text(&job, "language", language);
    json_put_text(&job, "code", code);
    json_put_raw(&job, "limits", span_of(limits));
    json_close_object(&job);

    AUTO_BUF struct buf result = {.max = config_max_message(pipeline->services.config)};
    struct outcome outcome = {.status = "no result"};
    if (local_run(pipeline, buf_span(&job), -1, &result, &outcome.cause))
        read_outcome(buf_span(&result), &outcome);
    return outcome;
}

static bool expect_status(struct outcome *outcome, const char *status)
{
    return strcmp(outcome->status, status) == 0 ||
           error_wrap(&outcome->cause, "expected %s, got %s", status, outcome->status);
}

enum language_state { LANGUAGE_RUNS, LANGUAGE_NOT_BUILT, LANGUAGE_FAILS };

/* The program is empty, so that it suits any language. A compiler may refuse that, which shows
 * that it runs, unless the exit code is a shell's for a command that it could not start. */
static enum language_state check_language(struct pipeline *pipeline,
                                          const struct language *language)
{
    enum { CANNOT_EXECUTE = 126 };
    struct outcome outcome = try_job(pipeline, language->name, "", NULL);
    if (strcmp(outcome.error_code, "image_unavailable") == 0 &&
        starts_with(language->image, IMAGES_BUILT_HERE)) {
        print_check("-", language->name, outcome.cause.message);
        return LANGUAGE_NOT_BUILT;
    }
    bool refused =
        strcmp(outcome.error_code, "compile_error") == 0 && outcome.exit_code < CANNOT_EXECUTE;
    char found[300];
    text_format(found, sizeof found, "%s on %s", refused ? "its compiler runs" : "runs",
                language->image);
    return report(language->name, refused || expect_status(&outcome, "ok"), found, &outcome.cause)
               ? LANGUAGE_RUNS
               : LANGUAGE_FAILS;
}

/* Any one of these shows the engine's limits, so an operator need not have them all. The first
 * is the quickest. */
static const struct limit_test {
    const char *language, *memory_hog, *endless_loop;
} limit_tests[] = {
    {"bash", "hog=$(head -c 256m /dev/zero | tr '\\0' x)", "while :; do :; done"},
    {"python", "hog = b'x' * (256 << 20)", "while True: pass"},
    {"javascript", "Buffer.alloc(256 << 20, 1)", "for (;;);"},
};

static bool check_limits(struct pipeline *pipeline, const struct limit_test *test)
{
    struct outcome hog = try_job(pipeline, test->language, test->memory_hog, "{\"memory_mb\":64}");
    bool ok = report("memory limit", expect_status(&hog, "memory_limit"),
                     "a memory hog was killed, and reported as memory_limit", &hog.cause);
    struct outcome loop =
        try_job(pipeline, test->language, test->endless_loop, "{\"timeout_ms\":300}");
    bool measured = expect_status(&loop, "timeout") &&
                    (loop.cpu_ms > 0 || error_set(&loop.cause, ERR_SYSTEM,
                                                  "the container's cgroup shows no CPU time"));
    return report("time limit", measured, "an endless loop was stopped, and its CPU time measured",
                  &loop.cause) &&
           ok;
}

static bool check_sandboxes(struct pipeline *pipeline, const struct config *config)
{
    bool ok = true;
    size_t usable = ARRAY_LEN(limit_tests);
    for (size_t i = 0; i < config->languages.count; i++) {
        const struct language *language = config->languages.items[i];
        enum language_state verdict = check_language(pipeline, language);
        ok &= verdict != LANGUAGE_FAILS;
        for (size_t row = 0; verdict == LANGUAGE_RUNS && row < usable; row++)
            if (strcmp(limit_tests[row].language, language->name) == 0)
                usable = row;
    }
    if (usable < ARRAY_LEN(limit_tests))
        return check_limits(pipeline, &limit_tests[usable]) && ok;
    print_check("FAIL", "limits", "cannot be checked until bash, python or javascript runs");
    return false;
}

static bool check_engine(const struct config *config)
{
    AUTO_BUF struct buf found = {.max = KIB};
    struct error err = {0};
    struct pipeline pipeline;
    bool reached = local_open(&pipeline, config, &err) &&
                   docker_describe(pipeline.services.host.docker, &found, &err);
    bool ok =
        report("docker", reached, buf_text(&found), &err) && check_sandboxes(&pipeline, config);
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
    return report("database", ok, buf_text(&found), &err);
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
    return report("broker", ok, buf_text(&found), &err);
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
    bool ok = check_engine(&call.config);
    if (!local) {
        ok &= check_database(&call.config);
        ok &= check_broker(&call.config);
    }
    return !ok;
}

const struct command doctor_command = {"doctor", "check the set-up, and say what to fix", run};
