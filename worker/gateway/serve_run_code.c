/* /run_code: SandboxFusion's protocol. Like that server, it ignores fields that it does not know.
 *
 * The request's memo is {"compiled", "fetch": [{"name", "path", "given"}]}: each file to fetch as
 * the client spelt it, as a result would, and its content if the client sent it, since a result
 * holds only the files that changed. */
#include <string.h>

#include "common/json_write.h"
#include "gateway/routes.h"
#include "gateway/submit.h"
#include "job/fields.h"
#include "job/path.h"
#include "job/status.h"

enum { DEFAULT_TIMEOUT_MS = 10000, MAX_FETCHED = 100 };

struct translation {
    struct field_reader in;
    const struct request *request;
    struct span body;
    struct buf *job, *memo;
};

/* Absent for null too. */
static struct span member(struct span object, const char *name)
{
    struct span value = json_get(object, name);
    return json_type_of(value) == JSON_NULL ? (struct span){0} : value;
}

static bool put_limits(const struct translation *t)
{
    struct span run = member(t->body, "run_timeout");
    struct span compile = member(t->body, "compile_timeout");
    struct span memory = member(t->body, "memory_limit_MB");
    if (compile.data && json_number(compile) <= 0)
        return error_set(t->in.err, ERR_INVALID, "compile_timeout: must be a positive number");
    json_open_object(t->job, "limits");
    if (!run.data)
        json_put_int(t->job, "timeout_ms", MIN(DEFAULT_TIMEOUT_MS, longest_timeout_ms(t->request)));
    else if (!put_timeout(t->job, run, t->request, t->in.err))
        return error_wrap(t->in.err, "run_timeout");
    if (memory.data && json_number(memory) != -1)
        json_put_raw(t->job, "memory_mb", memory);
    json_close_object(t->job);
    return true;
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
    json_open_array(t->memo, "fetch");
    for (size_t i = 0; i < count; i++) {
        size_t first = 0;
        while (strcmp(names.items[first], names.items[i]) != 0)
            first++;
        if (first < i)
            continue;
        put_literal_glob(t->job, paths[i]);
        json_open_object(t->memo, NULL);
        json_put_text(t->memo, "name", names.items[i]);
        json_put_text(t->memo, "path", paths[i]);
        json_put_raw(t->memo, "given", given[i]);
        json_close_object(t->memo);
    }
    json_close_array(t->job);
    json_close_array(t->memo);
    return true;
}

static bool is_compiled(const struct translation *t)
{
    struct error ignored = {0};
    struct span name = json_string(member(t->body, "language"), t->in.arena);
    const struct language *language =
        config_find_language(t->request->gateway->config, name.data ?: "", &ignored);
    return language && language->compile.count;
}

static bool translate(struct request *request, struct span body, struct buf *job, struct error *err)
{
    static const char *const alike[] = {"language", "code", "stdin", "id", "context"};
    AUTO_ARENA struct arena arena = {0};
    struct translation t = {{&arena, err}, request, body, job, &request->memo};
    for (size_t i = 0; i < ARRAY_LEN(alike); i++)
        json_put_raw(job, alike[i], json_get(body, alike[i]));
    t.memo->max = job->max;
    json_open_object(t.memo, NULL);
    json_put_bool(t.memo, "compiled", is_compiled(&t));
    if (!put_limits(&t) || !put_files(&t) || !(put_outputs(&t) || error_wrap(err, "fetch_files")))
        return false;
    json_close_object(t.memo);
    return !t.memo->overflowed ||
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
    json_put_double(out, "execution_time", json_number(json_get(usage, "wall_ms")) / 1000);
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

static struct span content_of(struct span wanted, struct span files)
{
    AUTO_ARENA struct arena arena = {0};
    const char *path = json_string(json_get(wanted, "path"), &arena).data;
    for (struct json_members file = {.rest = files}; json_next(&file);)
        if (span_is(json_string(json_get(file.value, "path"), &arena), path))
            return member(file.value, "content_base64");
    return member(wanted, "given");
}

static void put_fetched(struct buf *out, struct span fetch, struct span files)
{
    json_open_object(out, "files");
    for (struct json_members wanted = {.rest = fetch}; json_next(&wanted);) {
        struct span content = content_of(wanted.value, files);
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

static void word_result(struct buf *out, struct span result, struct span memo)
{
    AUTO_ARENA struct arena arena = {0};
    enum status status = STATUS_SYSTEM_ERROR;
    /* Clients try again on SandboxError, so it is only for what is not the program's doing. */
    bool our_fault = !status_parse(json_string(json_get(result, "status"), &arena).data, &status) ||
                     status == STATUS_SYSTEM_ERROR || status == STATUS_CANCELLED ||
                     status == STATUS_EXPIRED;
    json_open_object(out, NULL);
    json_put_text(out, "status",
                  our_fault             ? "SandboxError"
                  : status == STATUS_OK ? "Success"
                                        : "Failed");
    put_message(out, result);
    if (our_fault) {
        json_put_text(out, "compile_result", NULL);
        json_put_text(out, "run_result", NULL);
    } else {
        put_commands(out, result, status, span_is(json_get(memo, "compiled"), "true"));
    }
    json_put_raw(out, "executor_pod_name", json_get(result, "worker"));
    put_fetched(out, our_fault ? span_of(NULL) : json_get(memo, "fetch"),
                json_get(result, "files"));
    json_put_raw(out, "id", json_get(result, "id"));
    json_close_object(out);
}

static void on_result(struct request *request, struct buf result)
{
    struct buf out = {.max = result.len + request->memo.len +
                             config_max_message(request->gateway->config)};
    word_result(&out, buf_span(&result), buf_span(&request->memo));
    buf_free(&result);
    if (!out.overflowed) {
        request_answer_json(request, 200, out);
        return;
    }
    buf_free(&out);
    request_fail(request, NULL, 413, "too_large",
                 "fetch_files: names a large file in several ways; name it once");
}

void serve_run_code(struct request *request)
{
    submit_translated(request, translate, on_result);
}
