/* The input is a message from a client: a job, or a request to cancel one. */
#include "common/json_write.h"
#include "common/utf8.h"
#include "job/cancel_request.h"
#include "job/result.h"
#include "tests/fuzz/support.h"

static void require_name(const char *name)
{
    REQUIRE(is_set(name) && strlen(name) <= MAX_ID_BYTES && utf8_is_text(span_of(name)));
}

static void require_path_inside(const char *path)
{
    AUTO_BUF struct buf wrapped = {.max = MIB};
    buf_printf(&wrapped, "/%s/", path);
    const char *text = buf_text(&wrapped);
    REQUIRE(!strstr(text, "//") && !strstr(text, "/./") && !strstr(text, "/../"));
}

/* init decides which absolute paths a session's step may reach. */
static void require_resolved(const char *path)
{
    if (strcmp(path, ".") != 0 && strcmp(path, "/") != 0)
        require_path_inside(path + (*path == '/'));
}

static void require_safe_to_run(const struct job *job)
{
    REQUIRE(job->op != OP_RUN || (job->language && job->code.data && !job->session));
    REQUIRE(job->op == OP_RUN || job->session);
    REQUIRE(utf8_is_text(job->code));
    for (size_t i = 0; i < job->file_count; i++)
        if (job->session)
            require_resolved(job->files[i].path);
        else
            require_path_inside(job->files[i].path);
    for (size_t i = 0; i < job->paths.count - (job->op == OP_LIST); i++)
        require_resolved(job->paths.items[i]);
    for (size_t i = 0; i < job->case_count; i++)
        for (size_t j = 0; j < job->cases[i].file_count; j++)
            require_path_inside(job->cases[i].files[j].path);
    for (size_t i = 0; i < job->env.count; i++)
        REQUIRE(job->env.items[i][0] != '=' && strchr(job->env.items[i], '='));
    for (const struct setting *limit = limit_settings; limit->name; limit++) {
        double value = limits_get(&job->limits, limit);
        REQUIRE(value <= limits_most(&default_config()->ceilings, limit));
        REQUIRE(value > 0 || (value == 0 && (job->op == OP_TURN || limit->min == 0)));
    }
}

static void add_members_backwards(struct buf *out, struct span object)
{
    size_t count = json_count(object);
    AUTO_FREE struct json_members *members = must_alloc((count + 1) * sizeof *members);
    size_t i = 0;
    for (struct json_members member = {.rest = object}; json_next(&member);)
        members[i++] = member;
    json_open_object(out, NULL);
    while (i--)
        json_put_member(out, members[i].key, members[i].value);
    json_close_object(out);
}

static void require_same_job_in_another_layout(const struct job *job, struct span body)
{
    AUTO_BUF struct buf backwards = {.max = MIB};
    AUTO_BUF struct buf compact = {.max = MIB};
    add_members_backwards(&backwards, require_json(body));
    json_add_compact(&compact, require_json(buf_span(&backwards)));
    struct job twin;
    struct error err = {0};
    REQUIRE(job_decode(&twin, buf_span(&compact), "fallback", default_config(), &err));
    REQUIRE(strcmp(twin.id, job->id) == 0 && strcmp(twin.fingerprint, job->fingerprint) == 0);
    REQUIRE(same_bytes(twin.code, job->code) &&
            same_bytes(twin.stdin_bytes.bytes, job->stdin_bytes.bytes));
    job_free(&twin);
}

/* As if the program had given back all that it was given. */
static void echo(const struct job *job, struct execution *run)
{
    run->ran = true;
    run->data = job->input;
    capture_add(&run->streams[STREAM_STDOUT],
                job->stdin_bytes.bytes.data ? job->stdin_bytes.bytes : span_of(""));
    capture_add(&run->streams[STREAM_STDERR], job->code.data ? job->code : span_of(""));
    struct output_file **next = &run->files;
    for (size_t i = 0; i < job->file_count; i++, next = &(*next)->next) {
        struct span content = job->files[i].content.bytes;
        *next = arena_alloc(&run->arena, sizeof **next);
        **next = (struct output_file){.path = job->files[i].path,
                                      .size = content.len,
                                      .content = arena_copy(&run->arena, content)};
    }
}

static void require_echo(const struct job *job, struct span result, struct arena *arena)
{
    REQUIRE(same_bytes(exact_bytes(result, "stdout", arena), job->stdin_bytes.bytes));
    REQUIRE(same_bytes(exact_bytes(result, "stderr", arena), job->code));
    AUTO_BUF struct buf input = {.max = MIB};
    if (job->input.data)
        json_add_compact(&input, job->input);
    REQUIRE(same_bytes(json_get(result, "data"), buf_span(&input)));
    struct json_members file = {.rest = json_get(result, "files")};
    for (size_t i = 0; i < job->file_count; i++) {
        REQUIRE(json_next(&file));
        REQUIRE(span_is(exact_bytes(file.value, "path", arena), job->files[i].path));
        REQUIRE(same_bytes(exact_bytes(file.value, "content", arena), job->files[i].content.bytes));
    }
}

/* `refusal` is NULL for a valid job. */
static void require_answer(const struct job *job, const char *refusal)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf encoded = {.max = MIB};
    struct result result = result_create(job, "worker", encoded.max);
    result.execution = execution_create(MIB);
    if (refusal)
        result_fail(&result, STATUS_INVALID, "invalid_job", "%s", refusal);
    else
        echo(job, &result.execution);
    result_encode(&result, job, &encoded);
    result_free(&result);
    struct span answer = require_result(&encoded);
    REQUIRE(span_is(exact_bytes(answer, "id", &arena), job->id));
    if (!refusal)
        require_echo(job, answer, &arena);
}

static void try_as_cancel(struct span input)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf encoded = {.max = MIB};
    struct cancel_request request = {0};
    struct cancel_request again = {0};
    struct error err = {0};
    if (!cancel_request_decode(input, &request, &arena, &err))
        return;
    cancel_request_encode(&request, &encoded);
    REQUIRE(cancel_request_decode(buf_span(&encoded), &again, &arena, &err));
    REQUIRE(strcmp(again.id, request.id) == 0);
    REQUIRE(same_bytes(span_of(again.tenant), span_of(request.tenant)));
}

void fuzz(struct span input)
{
    struct job job;
    struct error err = {0};
    bool valid = job_decode(&job, input, "fallback", default_config(), &err);
    require_name(job.id);
    require_name(job.tenant);
    if (valid) {
        require_safe_to_run(&job);
        require_same_job_in_another_layout(&job, input);
    } else {
        REQUIRE(err.code != ERR_NONE && *err.message);
    }
    require_answer(&job, valid ? NULL : err.message);
    job_free(&job);
    try_as_cancel(input);
}
