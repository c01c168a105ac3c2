/* /run_code: SandboxFusion's protocol. Like that server, it ignores fields that it does not know.
 *
 * The request's memo is {"compiled", "fetch": [{"name", "path", "given"}]}: each file to fetch as
 * the client spelt it, as a result would, and its content if the client sent it, since a result
 * holds only the files that changed. */
#include <math.h>
#include <string.h>

#include "common/clock.h"
#include "common/json_write.h"
#include "gateway/http_error.h"
#include "gateway/routes.h"
#include "gateway/submit.h"
#include "job/code_file.h"
#include "job/fields.h"
#include "job/path.h"
#include "job/status.h"

#define WHOLE_OUTPUT_BYTES (8 * MIB)

enum { DEFAULT_TIMEOUT_MS = 10000, MAX_FETCHED = 100 };
/* verl gives up once it has heard nothing for both timeouts and ten seconds. */
enum { PAD_AFTER_TIMEOUTS_MS = 5000 };

struct translation {
    struct field_reader in;
    const struct request *request;
    struct span body;
    const struct language *language; /* NULL if it is unknown, which the job's check reports. */
    struct buf *job, *route_state;
};

/* Absent for null too. */
static struct span member(struct span object, const char *name)
{
    struct span value = json_get(object, name);
    return json_type_of(value) == JSON_NULL ? (struct span){0} : value;
}

static double timeout_ms_of(struct span body, const char *name)
{
    struct span seconds = member(body, name);
    return seconds.data ? json_number(seconds) * 1000 : DEFAULT_TIMEOUT_MS;
}

static bool is_compiled(const struct translation *t)
{
    return t->language && t->language->compile.count;
}

/* Clients send one for every language, so one above the ceiling is no reason to refuse a job. */
static bool put_compile_timeout(const struct translation *t)
{
    double given_ms = timeout_ms_of(t->body, "compile_timeout");
    double most_ms =
        MAX(ceilings_of(t->request).timeout_ms, t->request->gateway->config->compile.timeout_ms);
    if (given_ms <= 0)
        return error_set(t->in.err, ERR_INVALID, "compile_timeout: must be a positive number");
    if (is_compiled(t) && member(t->body, "compile_timeout").data)
        json_put_int(t->job, "compile_timeout_ms", MAX(llround(MIN(given_ms, most_ms)), 1));
    return true;
}

static bool put_limits(const struct translation *t)
{
    struct span run = member(t->body, "run_timeout");
    struct span memory = member(t->body, "memory_limit_MB");
    struct limits ceilings = ceilings_of(t->request);
    size_t output_bytes = MAX(WHOLE_OUTPUT_BYTES, t->request->gateway->config->limits.output_bytes);
    json_open_object(t->job, "limits");
    if (!run.data)
        json_put_int(t->job, "timeout_ms", MIN(DEFAULT_TIMEOUT_MS, ceilings.timeout_ms));
    else if (!put_timeout(t->job, run, t->request, t->in.err))
        return error_wrap(t->in.err, "run_timeout");
    if (memory.data && (json_type_of(memory) != JSON_NUMBER || json_number(memory) > 0))
        json_put_raw(t->job, "memory_mb", memory);
    json_put_int(t->job, "output_bytes", (int64_t)MIN(output_bytes, ceilings.output_bytes));
    json_close_object(t->job);
    return true;
}

/* Whether the client sent a file or a folder of that name. */
static bool is_taken(const struct translation *t, const char *name)
{
    AUTO_ARENA struct arena arena = {0};
    struct error ignored = {0};
    for (struct json_members file = {.rest = member(t->body, "files")}; json_next(&file);) {
        const char *path =
            path_inside_sandbox(json_string(file.key, &arena).data, &arena, &ignored);
        if (path && span_is((struct span){path, strcspn(path, "/")}, name))
            return true;
    }
    return false;
}

/* SandboxFusion gives the code a random name, so its clients may use any. This one depends on the
 * request alone, so that a job that is sent again with its id is the same job. */
static void put_code_file(const struct translation *t)
{
    if (!t->language || !is_taken(t, t->language->file))
        return;
    char digest[SHA256_HEX_SIZE];
    char name[MAX_ID_BYTES];
    struct sha256 *hash = sha256_begin();
    json_add_to_hash(hash, member(t->body, "files"));
    sha256_end_hex(hash, digest);
    text_format(name, sizeof name, "program_%.8s%s", digest, code_file_extension(t->language));
    json_put_text(t->job, "code_file", name);
}

static bool put_files(const struct translation *t)
{
    struct span files = member(t->body, "files");
    size_t count = 0;
    if (!field_count(&t->in, files, JSON_OBJECT, MAX_JOB_FILES, &count))
        return error_wrap(t->in.err, "files");
    json_open_array(t->job, "files");
    for (struct json_members file = {.rest = files}; json_next(&file);) {
        if (json_type_of(file.value) == JSON_NULL)
            continue;
        json_open_object(t->job, NULL);
        json_put_raw(t->job, "path", file.key);
        json_put_raw(t->job, "content_base64", file.value);
        json_close_object(t->job);
    }
    json_close_array(t->job);
    return true;
}

/* Sets given[i] to the content that the client sent for paths[i], if any. */
static void find_given(const struct translation *t, struct strings paths, struct span *given)
{
    struct error ignored = {0};
    struct json_members file = {.rest = member(t->body, "files")};
    while (paths.count && json_next(&file)) {
        const char *path =
            path_inside_sandbox(json_string(file.key, t->in.arena).data, t->in.arena, &ignored);
        for (size_t i = 0; path && i < paths.count; i++)
            if (strcmp(path, paths.items[i]) == 0)
                given[i] = file.value;
    }
}

static void put_literal_glob(struct buf *out, const char *path)
{
    AUTO_BUF struct buf glob = {.max = 2 * strlen(path)};
    for (; *path; path++)
        buf_printf(&glob, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
    json_put_span(out, NULL, buf_span(&glob));
}

static bool put_outputs(const struct translation *t)
{
    struct span wanted = member(t->body, "fetch_files");
    struct strings names = {0};
    size_t count = 0;
    const char *paths[MAX_FETCHED];
    struct span given[MAX_FETCHED] = {0};
    if (!field_count(&t->in, wanted, JSON_ARRAY, MAX_FETCHED, &count) ||
        !field_texts(&t->in, wanted, &names))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!(paths[i] = path_inside_sandbox(names.items[i], t->in.arena, t->in.err)))
            return false;
    find_given(t, (struct strings){paths, count}, given);

    json_open_array(t->job, "outputs");
    json_open_array(t->route_state, "fetch");
    for (size_t i = 0; i < count; i++) {
        size_t first = 0;
        while (strcmp(names.items[first], names.items[i]) != 0)
            first++;
        if (first < i)
            continue;
        put_literal_glob(t->job, paths[i]);
        json_open_object(t->route_state, NULL);
        json_put_text(t->route_state, "name", names.items[i]);
        json_put_text(t->route_state, "path", paths[i]);
        json_put_raw(t->route_state, "given", given[i]);
        json_close_object(t->route_state);
    }
    json_close_array(t->job);
    json_close_array(t->route_state);
    return true;
}

static const struct language *find_language(const struct config *config, struct span body)
{
    AUTO_ARENA struct arena arena = {0};
    struct error ignored = {0};
    return config_find_language(config, json_string(member(body, "language"), &arena).data ?: "",
                                &ignored);
}

/* A trainer that gives up scores the program as wrong, however long the queue was. Until then a
 * fault can still be answered with 504. */
static void plan_padding(struct request *request, struct span body)
{
    double quiet_ms = timeout_ms_of(body, "compile_timeout") + timeout_ms_of(body, "run_timeout");
    request->pad_at_ms = clock_ms() + llround(MIN(quiet_ms, INT32_MAX)) + PAD_AFTER_TIMEOUTS_MS;
}

static bool translate(struct request *request, struct span body, struct buf *job, struct error *err)
{
    static const char *const alike[] = {"language", "code", "stdin", "id", "context"};
    AUTO_ARENA struct arena arena = {0};
    struct translation t = {.in = {&arena, err},
                            .request = request,
                            .body = body,
                            .language = find_language(request->gateway->config, body),
                            .job = job,
                            .route_state = &request->route_state};
    for (size_t i = 0; i < ARRAY_LEN(alike); i++)
        json_put_raw(job, alike[i], json_get(body, alike[i]));
    t.route_state->max = job->max;
    json_open_object(t.route_state, NULL);
    json_put_bool(t.route_state, "compiled", is_compiled(&t));
    if (!put_compile_timeout(&t) || !put_limits(&t) || !put_files(&t))
        return false;
    if (!put_outputs(&t))
        return error_wrap(err, "fetch_files");
    put_code_file(&t);
    plan_padding(request, body);
    json_close_object(t.route_state);
    return !t.route_state->overflowed ||
           error_set(err, ERR_TOO_LARGE, "fetch_files: together they are too large; fetch fewer");
}

static void put_command(struct buf *out, const char *name, struct span result, bool timed_out)
{
    struct span exit_code = member(result, "exit_code");
    struct span usage = json_get(result, "usage");
    json_open_object(out, name);
    json_put_text(out, "status",
                  timed_out        ? "TimeLimitExceeded"
                  : exit_code.data ? "Finished"
                                   : "Error");
    double own_ms =
        json_number(json_get(usage, "wall_ms")) - json_number(json_get(usage, "cpu_wait_ms"));
    json_put_double(out, "execution_time", MAX(own_ms, 0) / 1000);
    json_put_double(out, "cpu_time", json_number(json_get(usage, "cpu_ms")) / 1000);
    /* Its client raises an exception on a null code, unless the time ran out. */
    json_put_raw(out, "return_code",
                 timed_out        ? span_of(NULL)
                 : exit_code.data ? exit_code
                                  : span_of("1"));
    json_put_raw(out, "stdout", json_get(result, "stdout"));
    struct span reason = member(json_get(result, "error"), "message");
    json_put_raw(out, "stderr",
                 !exit_code.data && reason.data ? reason : json_get(result, "stderr"));
    json_close_object(out);
}

static void put_commands(struct buf *out, struct span result, enum status status, bool compiled)
{
    /* A result does not say how long a compiler that succeeded took, or what it printed. */
    static const char compiled_well[] = "{\"status\":\"Finished\",\"execution_time\":null,"
                                        "\"return_code\":0,\"stdout\":\"\",\"stderr\":\"\"}";
    if (status == STATUS_COMPILE_ERROR) {
        struct span code = json_get(json_get(result, "error"), "code");
        put_command(out, "compile_result", result, span_is(code, "\"compile_timeout\""));
        json_put_text(out, "run_result", NULL);
    } else {
        bool ran = member(result, "exit_code").data;
        json_put_raw(out, "compile_result", span_of(compiled && ran ? compiled_well : NULL));
        put_command(out, "run_result", result, status == STATUS_TIMEOUT);
    }
}

static struct span content_of(struct span wanted, struct span result)
{
    AUTO_ARENA struct arena arena = {0};
    const char *path = json_string(json_get(wanted, "path"), &arena).data;
    for (struct json_members file = {.rest = json_get(result, "files")}; json_next(&file);)
        if (span_is(json_string(json_get(file.value, "path"), &arena), path))
            return member(file.value, "content_base64");
    for (struct json_members gone = {.rest = json_get(result, "deleted")}; json_next(&gone);)
        if (span_is(json_string(gone.value, &arena), path))
            return (struct span){0};
    return member(wanted, "given");
}

static void put_fetched(struct buf *out, struct span fetch, struct span result)
{
    json_open_object(out, "files");
    for (struct json_members wanted = {.rest = fetch}; json_next(&wanted);) {
        struct span content = content_of(wanted.value, result);
        if (content.data)
            json_put_member(out, json_get(wanted.value, "name"), content);
    }
    json_close_object(out);
}

static void put_message(struct buf *out, struct span result)
{
    struct span message = member(json_get(result, "error"), "message");
    if (message.data)
        json_put_raw(out, "message", message);
    else
        json_put_text(out, "message",
                      json_count(json_get(result, "truncated"))
                          ? "the output or the files were too large, and were cut"
                          : "");
}

/* A program that never started is not to blame, unless the policy refused it for what it says. */
static bool is_programs_own(struct span result, enum status status)
{
    switch (status) {
    case STATUS_OK:
    case STATUS_ERROR:
    case STATUS_COMPILE_ERROR:
    case STATUS_TIMEOUT:
    case STATUS_MEMORY_LIMIT:
        return member(result, "exit_code").data;
    case STATUS_REJECTED:
        return span_is(json_get(json_get(result, "error"), "code"), "\"policy_violation\"");
    default:
        return false;
    }
}

static void word_outcome(struct buf *out, struct span result, enum status status,
                         struct span route_state)
{
    json_open_object(out, NULL);
    json_put_text(out, "status", status == STATUS_OK ? "Success" : "Failed");
    put_message(out, result);
    put_commands(out, result, status, span_is(json_get(route_state, "compiled"), "true"));
    json_put_raw(out, "executor_pod_name", json_get(result, "worker"));
    put_fetched(out, json_get(route_state, "fetch"), result);
    json_put_raw(out, "id", json_get(result, "id"));
    json_close_object(out);
}

static void answer_outcome(struct request *request, struct span result, enum status status)
{
    struct buf out = {.max = result.len + request->route_state.len +
                             config_max_message(request->gateway->config)};
    word_outcome(&out, result, status, buf_span(&request->route_state));
    if (!out.overflowed) {
        request_answer_json(request, 200, out);
        return;
    }
    buf_free(&out);
    request_fail(request, NULL, 413, "too_large",
                 "fetch_files: names a large file in several ways; name it once");
}

/* `failure` is a result, or the body of an error. */
static void answer_sandbox_error(struct request *request, struct span failure)
{
    struct buf out = {.max = failure.len + KIB};
    json_open_object(&out, NULL);
    json_put_text(&out, "status", "SandboxError");
    put_message(&out, failure);
    json_put_text(&out, "compile_result", NULL);
    json_put_text(&out, "run_result", NULL);
    json_put_raw(&out, "executor_pod_name", json_get(failure, "worker"));
    json_put_raw(&out, "files", span_of("{}"));
    json_put_raw(&out, "id", json_get(failure, "id"));
    json_close_object(&out);
    request_answer_json(request, 200, out);
}

/* verl tries again after 504 alone, and takes any other failure for a wrong program. */
void answer_run_code_error(struct request *request, unsigned status, struct buf body)
{
    if (request->padded) {
        answer_sandbox_error(request, buf_span(&body));
        buf_free(&body);
    } else if (status == 429 || status == 503) {
        request_answer_json(request, 504, body);
        request_add_header(request, "Retry-After", "1");
    } else {
        request_answer_json(request, status, body);
    }
}

static void on_result(struct request *request, struct buf encoded)
{
    AUTO_ARENA struct arena arena = {0};
    struct span result = buf_span(&encoded);
    struct span error = json_get(result, "error");
    const char *code = json_string(json_get(error, "code"), &arena).data ?: "";
    enum status status = STATUS_SYSTEM_ERROR;
    bool is_known =
        status_parse(json_string(json_get(result, "status"), &arena).data ?: "", &status);
    if (is_known && is_programs_own(result, status))
        answer_outcome(request, result, status);
    else if (!result_is_passing_fault(result))
        answer_sandbox_error(request, result);
    else
        request_fail(request, json_string(json_get(result, "id"), &arena).data, 503, code, "%s",
                     json_string(json_get(error, "message"), &arena).data ?: "");
    buf_free(&encoded);
}

void serve_run_code(struct request *request)
{
    submit_translated(request, translate, on_result);
}
