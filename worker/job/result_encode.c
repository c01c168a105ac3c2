/* Encodes a result as JSON that fits in one message. job/result.h declares these functions. */
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/signal_name.h"
#include "common/timestamp.h"
#include "common/utf8.h"
#include "job/displays.h"
#include "job/mime.h"
#include "job/output_order.h"
#include "job/result.h"

enum {
    CLOSING_BYTES = 256, /* For `truncated`, brackets, and a later "duplicate". */
    FIRST_FAILURE_BYTES = 16 * 1024,
    STREAM_NAMES_BYTES = 128,
    MAX_TYPE_BYTES = 1024,
    FILE_ENTRY_BYTES = 224, /* At the most, with a blob, and without its path or content. */
    COMPILE_STREAMS_BYTES = 64 * 1024,
};

static const char *const stream_names[] = {"stdout", "stderr"};
static const char *const base64_names[] = {"stdout_base64", "stderr_base64"};

struct truncated_parts {
    bool streams[STREAM_COUNT], files, figures, displays, data, tests;
};

static size_t space_left(const struct buf *out)
{
    return out->max - MIN(out->max, out->len + CLOSING_BYTES);
}

/* Keeps what was added since `start` if it takes at most `space` bytes. */
static bool keep_if_fits(struct buf *out, size_t start, size_t space)
{
    bool fits = !out->overflowed && out->len - start <= space;
    if (!fits)
        buf_truncate(out, start);
    return fits;
}

/* Returns whether the stream was cut. */
static bool put_stream_cut_to(struct buf *out, const struct execution *execution, int stream,
                              size_t max)
{
    AUTO_BUF struct buf text = {.max = max + 64};
    bool cut = capture_render(&execution->streams[stream], max, &text);
    if (!utf8_is_text(buf_span(&text)))
        json_put_base64(out, base64_names[stream], buf_span(&text));
    if (stream == STREAM_STDERR && execution->status == STATUS_TIMEOUT)
        buf_printf(&text, "%sExecution timed out after %u ms\n",
                   text.len && text.data[text.len - 1] != '\n' ? "\n" : "", execution->timeout_ms);
    json_put_span(out, stream_names[stream], buf_span(&text));
    return cut;
}

/* Escapes and base64 can make a stream seven times longer, so it shrinks until it fits. */
static bool put_stream(struct buf *out, const struct execution *execution, int stream, size_t space)
{
    size_t start = out->len;
    for (size_t max = MIN(execution->streams[stream].head.len, space);; max = max / 4 * 3) {
        bool cut = put_stream_cut_to(out, execution, stream, max);
        if (max == 0 || keep_if_fits(out, start, space))
            return cut;
    }
}

/* The shorter stream goes first, so that the longer gets what it leaves. */
static void put_streams(struct buf *out, const struct execution *execution, size_t space,
                        struct truncated_parts *truncated)
{
    int shorter = STREAM_STDOUT;
    if (execution->streams[STREAM_STDERR].total < execution->streams[STREAM_STDOUT].total)
        shorter = STREAM_STDERR;
    size_t start = out->len;
    AUTO_BUF struct buf trial = {.max = space / 2 + STREAM_NAMES_BYTES};
    put_stream(&trial, execution, shorter, space / 2);
    size_t for_stdout = shorter == STREAM_STDOUT ? space / 2 : space - MIN(space, trial.len + 1);
    truncated->streams[STREAM_STDOUT] = put_stream(out, execution, STREAM_STDOUT, for_stdout);
    truncated->streams[STREAM_STDERR] =
        put_stream(out, execution, STREAM_STDERR, space - MIN(space, out->len - start));
}

static void put_exit(struct buf *out, const struct execution *execution, bool has_exit_code)
{
    if (has_exit_code)
        json_put_int(out, "exit_code", execution->exit_code);
    else
        json_put_raw(out, "exit_code", (struct span){0});
    if (execution->signal)
        json_put_text(out, "signal", signal_name(execution->signal).text);
}

static void put_usage(struct buf *out, const struct usage *usage)
{
    json_open_object(out, "usage");
    json_put_int(out, "wall_ms", usage_ms(usage->wall_us));
    json_put_int(out, "cpu_ms", usage_ms(usage->cpu_us));
    json_put_int(out, "cpu_wait_ms", usage_ms(usage->wait_us));
    json_put_int(out, "memory_peak_kb", (int64_t)usage->memory_peak_kb);
    json_close_object(out);
}

/* One that is too long is cut as a stream is, and shrinks until it fits. */
static void put_reported_text(struct buf *out, const char *name, struct span json, size_t limit,
                              size_t space)
{
    AUTO_ARENA struct arena arena = {0};
    struct span message = json_string(json, &arena);
    if (message.len <= limit && json.len <= space) {
        json_put_raw(out, name, json);
        return;
    }
    __attribute__((cleanup(capture_free))) struct capture capture = capture_create(limit);
    capture_add(&capture, message);
    size_t start = out->len;
    for (size_t max = MIN(message.len, space);; max = max / 4 * 3) {
        AUTO_BUF struct buf text = {.max = max + 64};
        capture_render(&capture, max, &text);
        json_put_span(out, name, buf_span(&text));
        if (max == 0 || keep_if_fits(out, start, space))
            return;
    }
}

static void put_exception(struct buf *out, const struct execution *execution, size_t space)
{
    AUTO_ARENA struct arena arena = {0};
    struct span report = {0};
    struct error ignored = {0};
    if (execution->status != STATUS_ERROR || !json_check(execution->exception, &report, &ignored) ||
        json_type_of(json_get(report, "type")) != JSON_STRING)
        return;
    struct span type = json_string(json_get(report, "type"), &arena);
    struct span message = json_get(report, "message");
    struct span traceback = json_get(report, "traceback");
    size_t limit = execution->streams[STREAM_STDERR].limit;
    double line = json_number(json_get(report, "line"));
    json_open_object(out, "exception");
    json_put_span(out, "type", utf8_head(type, MAX_TYPE_BYTES));
    put_reported_text(out, "message",
                      json_type_of(message) == JSON_STRING ? message : span_of("\"\""), limit,
                      space);
    if (json_type_of(traceback) == JSON_STRING)
        put_reported_text(out, "traceback", traceback, limit, space_left(out) / 2);
    if (line >= 1 && line <= INT32_MAX)
        json_put_int(out, "line", (int64_t)line);
    else
        json_put_raw(out, "line", (struct span){0});
    json_close_object(out);
}

/* Returns false if it does not fit. */
static bool put_data(struct buf *out, struct span data, size_t space)
{
    struct span value = {0};
    struct error ignored = {0};
    size_t start = out->len;
    if (json_check_inside(1, data, &value, &ignored))
        json_put_raw(out, "data", value);
    else if (data.len)
        json_put_span(out, "data", data);
    return keep_if_fits(out, start, space);
}

static void put_listed(struct buf *out, const struct output_file *file)
{
    char modified[TIMESTAMP_SIZE];
    timestamp_format(file->modified_ms, modified);
    json_put_text(out, "type", file->type);
    json_put_int(out, "mode", file->mode);
    json_put_text(out, "modified", modified);
    if (file->target)
        json_put_text(out, "target", file->target);
    if (file->target_type)
        json_put_text(out, "target_type", file->target_type);
    if (file->is_incomplete)
        json_put_bool(out, "incomplete", true);
}

static bool put_file(struct buf *out, const struct output_file *file, bool with_content,
                     size_t space)
{
    size_t start = out->len;
    struct span content = {file->content, file->content ? file->size : 0};
    json_open_object(out, NULL);
    json_put_text(out, "path", file->path);
    json_put_int(out, "size", (int64_t)(file->size + file->rest));
    if (file->type)
        put_listed(out, file);
    if (!file->type || strcmp(file->type, "file") == 0)
        json_put_text(out, "mime", file->mime ?: mime_type(file->path, content));
    if (with_content)
        json_put_base64(out, "content_base64", content);
    else if (file->blob)
        json_put_text(out, "blob", file->blob);
    else if (!file->type)
        json_put_bool(out, "omitted", true);
    json_close_object(out);
    return keep_if_fits(out, start, space);
}

static size_t listing_bytes(const struct output_file *file)
{
    return file->deleted ? 0 : strlen(file->path) + (file->blob ? FILE_ENTRY_BYTES : 100);
}

/* Returns whether all of them fit. */
static bool put_deleted(struct buf *out, const struct output_file *files)
{
    AUTO_BUF struct buf paths = {.max = space_left(out) / 2};
    bool whole = true;
    for (const struct output_file *file = files; file && whole; file = file->next) {
        size_t start = paths.len;
        if (file->deleted)
            json_put_text(&paths, NULL, file->path);
        whole = keep_if_fits(&paths, start, paths.max);
    }
    if (paths.len) {
        json_open_array(out, "deleted");
        buf_add_span(out, buf_span(&paths));
        json_close_array(out);
    }
    return whole;
}

/* Returns whether all of them came whole. Content yields to the names of later files. */
static bool put_files(struct buf *out, const struct output_file *files)
{
    bool whole = put_deleted(out, files);
    size_t reserved = 0;
    for (const struct output_file *file = files; file; file = file->next)
        reserved += listing_bytes(file);
    json_open_array(out, "files");
    for (const struct output_file *file = files; file; file = file->next) {
        if (file->deleted)
            continue;
        reserved -= listing_bytes(file);
        if (file->content && !file->needs_blob &&
            put_file(out, file, true, space_left(out) - MIN(space_left(out), reserved)))
            continue;
        bool named = put_file(out, file, false, space_left(out));
        if (!named || (!file->type && !file->blob))
            whole = false;
        if (!named)
            break;
    }
    json_close_array(out);
    return whole;
}

static void put_truncated(struct buf *out, const struct truncated_parts *truncated)
{
    json_open_array(out, "truncated");
    for (int i = 0; i < STREAM_COUNT; i++)
        if (truncated->streams[i])
            json_put_text(out, NULL, stream_names[i]);
    if (truncated->files)
        json_put_text(out, NULL, "files");
    if (truncated->figures)
        json_put_text(out, NULL, "figures");
    if (truncated->displays)
        json_put_text(out, NULL, "displays");
    if (truncated->data)
        json_put_text(out, NULL, "data");
    if (truncated->tests)
        json_put_text(out, NULL, "tests");
    json_close_array(out);
}

static void put_verdict(struct buf *out, enum verdict verdict)
{
    if (verdict != VERDICT_NONE)
        json_put_text(out, "verdict", verdict_name(verdict));
}

/* It keeps its start, and is left out if none of it fits. */
static void put_case_message(struct buf *out, struct span message, size_t space)
{
    size_t start = out->len;
    for (size_t max = MIN(message.len, space); max > 0; max = max / 4 * 3) {
        json_put_span(out, "message", utf8_head(message, max));
        if (keep_if_fits(out, start, space))
            return;
    }
}

static void put_case_streams(struct buf *out, const struct execution *execution, size_t space)
{
    struct truncated_parts truncated = {0};
    size_t start = out->len;
    put_streams(out, execution, space - MIN(space, STREAM_NAMES_BYTES), &truncated);
    if (truncated.streams[STREAM_STDOUT] || truncated.streams[STREAM_STDERR])
        put_truncated(out, &truncated);
    keep_if_fits(out, start, space);
}

/* Returns the space for its message and its streams. The first failure is the one that people
 * read, so it gets more than an equal share. */
static size_t take_case_share(struct result *result, const struct job_case *test,
                              bool is_first_failure)
{
    const struct buf *out = &result->cases;
    size_t spare = out->max - MIN(out->max, out->len + result->case_bytes_owed);
    size_t share = spare / MAX(result->cases_left, 1);
    result->cases_left -= MIN(result->cases_left, 1);
    result->case_bytes_owed -= MIN(result->case_bytes_owed, result_case_least_bytes(test));
    return is_first_failure ? MAX(share, MIN(spare, FIRST_FAILURE_BYTES)) : share;
}

void result_add_case(struct result *result, const struct job_case *test,
                     const struct execution *execution, const struct judgement *judgement)
{
    struct buf *out = &result->cases;
    bool passed = judgement->verdict == VERDICT_ACCEPTED;
    bool is_first_failure = !passed && result->verdict == VERDICT_NONE;
    if (is_first_failure)
        result->verdict = judgement->verdict;
    if (passed)
        result->score += test->weight;

    size_t share = take_case_share(result, test, is_first_failure);
    size_t start = out->len;
    json_open_object(out, NULL);
    if (test->name)
        json_put_text(out, "name", test->name);
    json_put_text(out, "status", status_name(execution->status));
    put_verdict(out, judgement->verdict);
    json_put_bool(out, "passed", passed);
    put_exit(out, execution, execution->ran);
    put_usage(out, &execution->usage);
    size_t share_ends = out->len + share;
    put_case_message(out, span_of(judgement->message), share);
    if (!passed || !content_is_given(test->expected_stdout))
        put_case_streams(out, execution, share_ends - out->len);
    json_close_object(out);
    keep_if_fits(out, start, out->max);
}

static void put_grade(struct buf *out, const struct result *result, const struct job *job)
{
    enum verdict verdict = result_verdict(result, job);
    json_put_bool(out, "passed", result->passed);
    put_verdict(out, verdict);
    if (verdict != VERDICT_NONE && job->case_count)
        json_put_double(out, "score", (double)result->score);
    if (verdict != VERDICT_NONE && result->message)
        json_put_text(out, "message", result->message);
    json_open_array(out, job->has_tests ? "tests" : "cases");
    buf_add_span(out, buf_span(job->has_tests ? &result->tests : &result->cases));
    json_close_array(out);
}

void result_encode_compile(const struct execution *compiler, bool cached, struct buf *out)
{
    struct truncated_parts truncated = {0};
    buf_free(out);
    out->max = COMPILE_STREAMS_BYTES + KIB;
    json_open_object(out, NULL);
    put_streams(out, compiler, COMPILE_STREAMS_BYTES, &truncated);
    put_usage(out, &compiler->usage);
    json_put_bool(out, "cached", cached);
    json_close_object(out);
}

static void put_if_any(struct buf *out, const char *name, struct span json)
{
    if (json.len)
        json_put_raw(out, name, json);
}

static void put_summary(struct buf *out, const struct result *result, const struct job *job)
{
    json_put_text(out, "id", job->id);
    json_put_text(out, "status", status_name(result->status));
    put_exit(out, &result->execution, result_has_exit_code(result));
    process_answer_put(out, &result->process);
    if (result->error_code) {
        json_open_object(out, "error");
        json_put_text(out, "code", result->error_code);
        if (result->error_reason)
            json_put_text(out, "reason", result->error_reason);
        json_put_text(out, "message", result->error_message);
        json_close_object(out);
    }
    if (result->execution.ran)
        put_usage(out, &result->execution.usage);
    if (result->worker)
        json_put_text(out, "worker", result->worker);
    if (*result->image)
        json_put_text(out, "image", result->image);
    if (*result->image && result->image_fingerprint)
        json_put_text(out, "image_fingerprint", result->image_fingerprint);
    if (*result->version)
        json_put_text(out, "version", result->version);
    if (result->turn)
        json_put_int(out, "turn", (int64_t)result->turn);
    put_if_any(out, "interpreters", result->interpreters);
    if (result->execution.value.data)
        json_put_span(out, "value", result->execution.value);
    if (result->execution.state_lost)
        json_put_bool(out, "state_lost", true);
    put_if_any(out, "not_kept", result->not_kept);
    if (result->previous_image)
        json_put_text(out, "previous_image", result->previous_image);
    put_if_any(out, "restored", result->restored);
    put_if_any(out, "lost_earlier", result->lost_earlier);
    if (result->checkpoint_skipped)
        json_put_text(out, "checkpoint_skipped", result->checkpoint_skipped);
    output_order_put(out, &result->execution.output_order);
    put_if_any(out, "compile", buf_span(&result->compile));
    put_if_any(out, "live_input", buf_span(&result->live_input));
    put_if_any(out, "findings", result->findings);
    put_if_any(out, "dependencies", result->dependencies);
    put_if_any(out, "access", result->access);
    if (job->graded)
        put_grade(out, result, job);
}

void result_encode(const struct result *result, const struct job *job, struct buf *out)
{
    const struct execution *execution = &result->execution;
    json_open_object(out, NULL);
    put_summary(out, result, job);
    put_exception(out, execution, space_left(out) / 3 * 2);

    /* Data cannot be cut, only dropped, so it goes first; but streams keep up to half. */
    size_t written =
        execution->streams[STREAM_STDOUT].head.len + execution->streams[STREAM_STDERR].head.len;
    size_t for_streams = MIN(written + STREAM_NAMES_BYTES, space_left(out) / 2);
    struct truncated_parts truncated = {0};
    truncated.data =
        execution->data_cut || !put_data(out, execution->data, space_left(out) - for_streams);
    put_streams(out, execution, space_left(out), &truncated);
    truncated.files = !put_files(out, execution->files) || execution->files_cut;
    /* Last, since their text is in stdout too, and their images are in `files`. */
    truncated.displays = !displays_put(out, execution, space_left(out));
    for (int i = 0; i < STREAM_COUNT; i++)
        truncated.streams[i] = truncated.streams[i] || result->process.lost_bytes[i];
    truncated.tests = result->tests_cut;
    truncated.figures = execution->figures_cut;
    put_truncated(out, &truncated);
    json_close_object(out);
}

/* What the result leaves for its files' content, once each has its entry. */
static size_t measure_room_for_content(const struct result *result, const struct job *job,
                                       size_t max_bytes)
{
    struct result without_files = *result;
    without_files.execution.files = NULL;
    without_files.execution.displays = span_of("[]");
    AUTO_BUF struct buf trial = {.max = max_bytes};
    result_encode(&without_files, job, &trial);
    size_t entry_bytes = 0;
    for (const struct output_file *file = result->execution.files; file; file = file->next) {
        json_put_text(&trial, NULL, file->path);
        entry_bytes += FILE_ENTRY_BYTES;
    }
    return trial.overflowed ? 0 : space_left(&trial) - MIN(space_left(&trial), entry_bytes);
}

void result_mark_large_files(struct result *result, const struct job *job, size_t max_bytes)
{
    size_t room = measure_room_for_content(result, job, max_bytes);
    for (struct output_file *file = result->execution.files; file; file = file->next) {
        size_t needed = file->content && !file->type ? base64_encoded_size(file->size) : 0;
        file->needs_blob = file->is_spooled || needed > room;
        if (!file->needs_blob)
            room -= needed;
    }
}

void result_encode_duplicate(struct span stored, struct buf *out)
{
    out->max = MAX(out->max, stored.len + CLOSING_BYTES);
    buf_add(out, stored.data, stored.len - 1);
    json_put_bool(out, "duplicate", true);
    json_close_object(out);
}
