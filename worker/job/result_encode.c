#include <signal.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "job/mime.h"
#include "job/result.h"

enum {
    CLOSING_BYTES = 256, /* For `truncated`, brackets, and a later "duplicate". */
    CASE_BYTES = 224,    /* A case without its streams. */
    STREAM_NAMES_BYTES = 128,
    MAX_TYPE_BYTES = 1024,
};

static const char *const stream_names[] = {"stdout", "stderr"};
static const char *const base64_names[] = {"stdout_base64", "stderr_base64"};

struct cuts {
    bool streams[STREAM_COUNT], files, figures, data;
};

static size_t room_in(const struct buf *out)
{
    return out->max - MIN(out->max, out->len + CLOSING_BYTES);
}

/* Keeps what was added since `start` if it takes at most `room` bytes. */
static bool keep_if_fits(struct buf *out, size_t start, size_t room)
{
    bool fits = !out->overflowed && out->len - start <= room;
    if (!fits)
        buf_truncate(out, start);
    return fits;
}

static bool put_stream_cut_to(struct buf *out, const struct execution *run, int stream, size_t max)
{
    AUTO_BUF struct buf text = {.max = max + 64};
    bool cut = capture_render(&run->streams[stream], max, &text);
    if (!utf8_is_text(buf_span(&text)))
        json_put_base64(out, base64_names[stream], buf_span(&text));
    if (stream == STREAM_STDERR && run->status == STATUS_TIMEOUT)
        buf_printf(&text, "%sExecution timed out after %u ms\n",
                   text.len && text.data[text.len - 1] != '\n' ? "\n" : "", run->timeout_ms);
    json_put_span(out, stream_names[stream], buf_span(&text));
    return cut;
}

/* Escapes and base64 can make a stream seven times longer, so it shrinks until it fits. */
static bool put_stream(struct buf *out, const struct execution *run, int stream, size_t room)
{
    size_t start = out->len;
    for (size_t max = MIN(run->streams[stream].head.len, room);; max = max / 4 * 3) {
        bool cut = put_stream_cut_to(out, run, stream, max);
        if (max == 0 || keep_if_fits(out, start, room))
            return cut;
    }
}

/* The shorter stream goes first, so that the longer gets what it leaves. */
static void put_streams(struct buf *out, const struct execution *run, size_t room,
                        struct cuts *cuts)
{
    int shorter = run->streams[STREAM_STDERR].total < run->streams[STREAM_STDOUT].total;
    size_t start = out->len;
    AUTO_BUF struct buf trial = {.max = room / 2 + STREAM_NAMES_BYTES};
    put_stream(&trial, run, shorter, room / 2);
    size_t for_stdout = shorter == STREAM_STDOUT ? room / 2 : room - MIN(room, trial.len + 1);
    cuts->streams[STREAM_STDOUT] = put_stream(out, run, STREAM_STDOUT, for_stdout);
    cuts->streams[STREAM_STDERR] =
        put_stream(out, run, STREAM_STDERR, room - MIN(room, out->len - start));
}

static void put_exit(struct buf *out, const struct execution *run)
{
    if (run->ran)
        json_put_int(out, "exit_code", run->exit_code);
    else
        json_put_raw(out, "exit_code", (struct span){0});
    if (run->signal) {
        char name[32];
        const char *abbreviation = sigabbrev_np(run->signal);
        if (abbreviation)
            text_format(name, sizeof name, "SIG%s", abbreviation);
        else
            text_format(name, sizeof name, "SIG%d", run->signal);
        json_put_text(out, "signal", name);
    }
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
static void put_message(struct buf *out, struct span json, size_t limit, size_t room)
{
    AUTO_ARENA struct arena arena = {0};
    struct span message = json_string(json, &arena);
    if (message.len <= limit && json.len <= room) {
        json_put_raw(out, "message", json);
        return;
    }
    __attribute__((cleanup(capture_free))) struct capture capture = capture_create(limit);
    capture_add(&capture, message);
    size_t start = out->len;
    for (size_t max = MIN(message.len, room);; max = max / 4 * 3) {
        AUTO_BUF struct buf text = {.max = max + 64};
        capture_render(&capture, max, &text);
        json_put_span(out, "message", buf_span(&text));
        if (max == 0 || keep_if_fits(out, start, room))
            return;
    }
}

static void put_exception(struct buf *out, const struct execution *run, size_t room)
{
    AUTO_ARENA struct arena arena = {0};
    struct span report = {0};
    struct error ignored = {0};
    if (run->status != STATUS_ERROR || !json_check(run->exception, &report, &ignored) ||
        json_type_of(json_get(report, "type")) != JSON_STRING)
        return;
    struct span type = json_string(json_get(report, "type"), &arena);
    struct span message = json_get(report, "message");
    double line = json_number(json_get(report, "line"));
    json_open_object(out, "exception");
    json_put_span(out, "type", utf8_head(type, MAX_TYPE_BYTES));
    put_message(out, json_type_of(message) == JSON_STRING ? message : span_of("\"\""),
                run->streams[STREAM_STDERR].limit, room);
    if (line >= 1 && line <= INT32_MAX)
        json_put_int(out, "line", (int64_t)line);
    else
        json_put_raw(out, "line", (struct span){0});
    json_close_object(out);
}

/* Returns false if it does not fit. */
static bool put_data(struct buf *out, struct span data, size_t room)
{
    struct span value = {0};
    struct error ignored = {0};
    size_t start = out->len;
    if (json_check_inside(1, data, &value, &ignored))
        json_put_raw(out, "data", value);
    else if (data.len)
        json_put_span(out, "data", data);
    return keep_if_fits(out, start, room);
}

static bool put_file(struct buf *out, const struct output_file *file, bool with_content,
                     size_t room)
{
    size_t start = out->len;
    struct span content = {file->content, file->content ? file->size : 0};
    json_open_object(out, NULL);
    json_put_text(out, "path", file->path);
    json_put_int(out, "size", (int64_t)(file->size + file->rest));
    if (file->type)
        json_put_text(out, "type", file->type);
    if (!file->type || strcmp(file->type, "file") == 0)
        json_put_text(out, "mime", mime_type(file->path, content));
    if (with_content)
        json_put_base64(out, "content_base64", content);
    else if (!file->type)
        json_put_bool(out, "omitted", true);
    json_close_object(out);
    return keep_if_fits(out, start, room);
}

static size_t listing_bytes(const struct output_file *file)
{
    return file->deleted ? 0 : strlen(file->path) + 100;
}

/* Returns whether all of them fit. */
static bool put_deleted(struct buf *out, const struct output_file *files)
{
    AUTO_BUF struct buf paths = {.max = room_in(out) / 2};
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
        if (file->content && put_file(out, file, true, room_in(out) - MIN(room_in(out), reserved)))
            continue;
        bool named = put_file(out, file, false, room_in(out));
        whole &= named && file->type;
        if (!named)
            break;
    }
    json_close_array(out);
    return whole;
}

static void put_cuts(struct buf *out, const struct cuts *cuts)
{
    json_open_array(out, "truncated");
    for (int i = 0; i < STREAM_COUNT; i++)
        if (cuts->streams[i])
            json_put_text(out, NULL, stream_names[i]);
    if (cuts->files)
        json_put_text(out, NULL, "files");
    if (cuts->figures)
        json_put_text(out, NULL, "figures");
    if (cuts->data)
        json_put_text(out, NULL, "data");
    json_close_array(out);
}

void result_add_case(struct result *result, const struct execution *execution, bool passed,
                     bool with_streams)
{
    struct buf *out = &result->cases;
    size_t start = out->len;
    size_t share = room_in(out) / MAX(result->cases_left, 1);
    result->cases_left -= result->cases_left > 0;
    json_open_object(out, NULL);
    json_put_text(out, "status", status_name(execution->status));
    json_put_bool(out, "passed", passed);
    put_exit(out, execution);
    put_usage(out, &execution->usage);
    if (with_streams) {
        struct cuts cuts = {0};
        put_streams(out, execution, share - MIN(share, CASE_BYTES), &cuts);
        if (cuts.streams[STREAM_STDOUT] || cuts.streams[STREAM_STDERR])
            put_cuts(out, &cuts);
    }
    json_close_object(out);
    keep_if_fits(out, start, out->max);
}

static void put_if_any(struct buf *out, const char *name, struct span json)
{
    if (json.len)
        json_put_raw(out, name, json);
}

static void put_heading(struct buf *out, const struct result *result, const struct job *job)
{
    json_put_text(out, "id", job->id);
    json_put_text(out, "status", status_name(result->status));
    put_exit(out, &result->execution);
    if (result->error_code) {
        json_open_object(out, "error");
        json_put_text(out, "code", result->error_code);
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
    if (result->execution.value.data)
        json_put_span(out, "value", result->execution.value);
    if (result->execution.state_lost)
        json_put_bool(out, "state_lost", true);
    put_if_any(out, "findings", result->findings);
    put_if_any(out, "dependencies", result->dependencies);
    put_if_any(out, "access", result->access);
    if (job->graded) {
        json_put_bool(out, "passed", result->passed);
        json_open_array(out, "cases");
        buf_add_span(out, buf_span(&result->cases));
        json_close_array(out);
    }
}

void result_encode(const struct result *result, const struct job *job, struct buf *out)
{
    const struct execution *run = &result->execution;
    json_open_object(out, NULL);
    put_heading(out, result, job);
    put_exception(out, run, room_in(out) / 3 * 2);

    /* Data cannot be cut, only dropped, so it goes first; but streams keep up to half. */
    size_t written = run->streams[STREAM_STDOUT].head.len + run->streams[STREAM_STDERR].head.len;
    size_t for_streams = MIN(written + STREAM_NAMES_BYTES, room_in(out) / 2);
    struct cuts cuts = {0};
    cuts.data = run->data_cut || !put_data(out, run->data, room_in(out) - for_streams);
    put_streams(out, run, room_in(out), &cuts);
    cuts.files = !put_files(out, run->files) || run->files_cut;
    cuts.figures = run->figures_cut;
    put_cuts(out, &cuts);
    json_close_object(out);
}

void result_encode_duplicate(struct span stored, struct buf *out)
{
    out->max = MAX(out->max, stored.len + CLOSING_BYTES);
    buf_add(out, stored.data, stored.len - 1);
    json_put_bool(out, "duplicate", true);
    json_close_object(out);
}
