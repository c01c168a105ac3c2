#include "replay/compare.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "replay/diff.h"

enum { MAX_LISTED = 20, FIELD_SIZE = 512, DIGEST_DIGITS = 16, MAX_QUOTED_BYTES = 1024 };

static const char *const stream_names[STREAM_COUNT] = {"stdout", "stderr"};

struct comparison {
    struct buf *out;
    char prefix[32]; /* Such as "cases[3]." */
    size_t count;
};

/* For people: two values that read alike, such as two kinds of bad UTF-8, must still differ. */
static void add_summary(struct buf *out, char sign, struct span bytes)
{
    char digest[SHA256_HEX_SIZE];
    sha256_hex(bytes, digest);
    buf_printf(out, "%c%zu bytes, SHA-256 %.*s\n", sign, bytes.len, DIGEST_DIGITS, digest);
}

static void add_difference(struct comparison *comparison, const char *name, struct span before,
                           struct span after)
{
    comparison->count++;
    if (comparison->count > MAX_LISTED)
        return;
    AUTO_BUF struct buf field = {.max = sizeof comparison->prefix + FIELD_SIZE};
    buf_add_text(&field, comparison->prefix);
    buf_add_span(&field, utf8_head(span_of(name), FIELD_SIZE));
    AUTO_BUF struct buf diff = {.max = DIFF_MAX_BYTES};
    if (utf8_is_text(before) && utf8_is_text(after)) {
        diff_add(&diff, before, after);
    } else {
        add_summary(&diff, '-', before);
        add_summary(&diff, '+', after);
    }
    json_open_object(comparison->out, NULL);
    json_put_span(comparison->out, "field", buf_span(&field));
    json_put_span(comparison->out, "diff", buf_span(&diff));
    json_close_object(comparison->out);
}

static void compare_bytes(struct comparison *comparison, const char *name, struct span before,
                          struct span after)
{
    if (before.len != after.len || (before.len && memcmp(before.data, after.data, before.len) != 0))
        add_difference(comparison, name, before, after);
}

/* Digit for digit, but in any order of keys. */
static void compare_values(struct comparison *comparison, const char *name, struct span before,
                           struct span after)
{
    before = before.data ? before : span_of("null");
    after = after.data ? after : span_of("null");
    if (!json_equal(before, after))
        add_difference(comparison, name, before, after);
}

static struct span text_of(struct span bytes)
{
    return bytes.data ? bytes : span_of("");
}

static void compare_stream(struct comparison *comparison, int stream,
                           const struct result_view *before, const struct result_view *after)
{
    AUTO_ARENA struct arena arena = {0};
    struct span was = result_view_bytes(before, stream, &arena);
    struct span is = result_view_bytes(after, stream, &arena);
    compare_bytes(comparison, stream_names[stream], text_of(was), text_of(is));
}

/* A diff shows them as JSON. */
static void compare_members(struct comparison *comparison, const char *const *names, size_t count,
                            const struct result_view *before, const struct result_view *after)
{
    for (size_t i = 0; i < count; i++)
        compare_values(comparison, names[i], json_get(before->json, names[i]),
                       json_get(after->json, names[i]));
}

/* What a result and each of its cases have in common. */
static void compare_runs(struct comparison *comparison, const struct result_view *before,
                         const struct result_view *after)
{
    static const char *const members[] = {"status",    "exit_code", "signal", "passed",
                                          "exception", "data",      "value"};
    static const char *const judged[] = {"verdict", "score", "message"};
    compare_members(comparison, members, ARRAY_LEN(members), before, after);
    /* Older workers gave none of these. */
    if (before->verdict != VERDICT_NONE)
        compare_members(comparison, judged, ARRAY_LEN(judged), before, after);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        compare_stream(comparison, stream, before, after);
}

/* Libraries give their elements random ids, and an image's plain text may hold its address. */
static bool is_repeatable(struct span type, struct span data, bool is_alone)
{
    if (span_is(type, "\"text/plain\""))
        return is_alone;
    return !memmem(data.data, data.len, " id=", strlen(" id="));
}

/* A line for each form of each display. The last value's plain text is compared as `value`. */
static void list_displays(const struct result_view *result, struct buf *out)
{
    struct span value = json_get(result->json, "value");
    size_t index = 0;
    for (struct json_members it = {.rest = result->displays_json}; json_next(&it); index++) {
        bool is_alone = json_count(it.value) == 1;
        for (struct json_members form = {.rest = it.value}; json_next(&form);) {
            buf_printf(out, "%zu ", index);
            buf_add_span(out, form.key);
            if (!is_repeatable(form.key, form.value, is_alone) || json_equal(form.value, value)) {
                buf_add_text(out, "\n");
            } else if (form.value.len > MAX_QUOTED_BYTES) {
                add_summary(out, ' ', form.value);
            } else {
                buf_printf(out, " %.*s\n", (int)form.value.len, form.value.data);
            }
        }
    }
}

static void compare_displays(struct comparison *comparison, const struct result_view *before,
                             const struct result_view *after)
{
    /* Older workers did not report them. */
    if (!before->displays_json.data || before->displays_truncated || after->displays_truncated)
        return;
    AUTO_BUF struct buf was = {.max = 4 * before->displays_json.len};
    AUTO_BUF struct buf is = {.max = 4 * after->displays_json.len};
    list_displays(before, &was);
    list_displays(after, &is);
    compare_bytes(comparison, "displays", buf_span(&was), buf_span(&is));
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct file_view *)left)->path, ((const struct file_view *)right)->path);
}

/* Ends with a file that has no path. */
static const struct file_view *sorted_files(const struct result_view *result, struct arena *arena)
{
    struct json_members it = {.rest = result->files_json};
    size_t count = json_count(it.rest);
    struct file_view *files = arena_alloc(arena, (count + 1) * sizeof *files);
    for (size_t i = 0; json_next(&it); i++)
        files[i] = file_view_decode(it.value, arena);
    qsort(files, count, sizeof *files, compare_paths);
    return files;
}

static struct span describe_file(const struct file_view *file, char text[64])
{
    if (!file)
        return span_of("no such file");
    text_format(text, 64, "a file of %" PRIu64 " bytes", file->size);
    return span_of(text);
}

/* Absent if the file was left out of its result. */
static struct span describe_by_hash(const struct file_view *file, char text[128])
{
    AUTO_BUF struct buf content = {0};
    char hash[SHA256_HEX_SIZE];
    if (!file->blob && !file_view_read(file, &content))
        return (struct span){0};
    sha256_hex(buf_span(&content), hash);
    text_format(text, 128, "%" PRIu64 " bytes, SHA-256 %s", file->size, file->blob ?: hash);
    return span_of(text);
}

/* Returns false unless one is in a blob, and both have a hash. */
static bool compare_hashes(struct comparison *comparison, const char *name,
                           const struct file_view *before, const struct file_view *after)
{
    if (!before || !after || !(before->blob || after->blob))
        return false;
    char texts[2][128];
    struct span was = describe_by_hash(before, texts[0]);
    struct span is = describe_by_hash(after, texts[1]);
    if (was.data && is.data)
        compare_bytes(comparison, name, was, is);
    return was.data && is.data;
}

static void describe_entry(const struct file_view *entry, struct buf *out)
{
    out->max = strlen(entry->type) + strlen(entry->target ?: "") + KIB;
    buf_printf(out, "%s of %" PRIu64 " bytes, mode %o", entry->type, entry->size, entry->mode);
    if (entry->target)
        buf_printf(out, ", to %s (%.16s)", entry->target, entry->target_type ?: "nothing");
}

/* Returns false unless both are entries of a listing, with the modes that older workers lacked. */
static bool compare_entries(struct comparison *comparison, const char *name,
                            const struct file_view *before, const struct file_view *after)
{
    if (!before || !after || !before->type || !after->type || !before->modified)
        return false;
    AUTO_BUF struct buf was = {0};
    AUTO_BUF struct buf is = {0};
    describe_entry(before, &was);
    describe_entry(after, &is);
    compare_bytes(comparison, name, buf_span(&was), buf_span(&is));
    return true;
}

/* A file that is missing on one side (NULL), or was too large to come back, has only its size. */
static void compare_file(struct comparison *comparison, const char *path,
                         const struct file_view *before, const struct file_view *after)
{
    AUTO_BUF struct buf name = {.max = strlen(path) + 8};
    AUTO_BUF struct buf was = {0};
    AUTO_BUF struct buf is = {0};
    buf_printf(&name, "files/%s", path);
    if (compare_entries(comparison, buf_text(&name), before, after))
        return;
    if (before && after && file_view_read(before, &was) && file_view_read(after, &is)) {
        compare_bytes(comparison, buf_text(&name), buf_span(&was), buf_span(&is));
    } else if (!compare_hashes(comparison, buf_text(&name), before, after)) {
        char texts[2][64];
        compare_bytes(comparison, buf_text(&name), describe_file(before, texts[0]),
                      describe_file(after, texts[1]));
    }
}

static void compare_files(struct comparison *comparison, const struct result_view *before,
                          const struct result_view *after)
{
    AUTO_ARENA struct arena arena = {0};
    const struct file_view *was = sorted_files(before, &arena);
    const struct file_view *is = sorted_files(after, &arena);
    while (was->path || is->path) {
        if (!is->path || (was->path && compare_paths(was, is) < 0)) {
            compare_file(comparison, was->path, was, NULL);
            was++;
        } else if (!was->path || compare_paths(was, is) > 0) {
            compare_file(comparison, is->path, NULL, is);
            is++;
        } else {
            compare_file(comparison, was->path, was, is);
            was++;
            is++;
        }
    }
}

static void compare_cases(struct comparison *comparison, const struct result_view *before,
                          const struct result_view *after)
{
    struct json_members was = {.rest = before->cases_json};
    struct json_members is = {.rest = after->cases_json};
    char counts[2][48];
    text_format(counts[0], sizeof counts[0], "%zu ran", json_count(was.rest));
    text_format(counts[1], sizeof counts[1], "%zu ran", json_count(is.rest));
    compare_bytes(comparison, "cases", span_of(counts[0]), span_of(counts[1]));
    for (size_t i = 0; json_next(&was) && json_next(&is); i++) {
        AUTO_ARENA struct arena arena = {0};
        struct result_view old_case = result_view_decode(was.value, &arena);
        struct result_view new_case = result_view_decode(is.value, &arena);
        text_format(comparison->prefix, sizeof comparison->prefix, "cases[%zu].", i);
        compare_runs(comparison, &old_case, &new_case);
    }
}

static int compare_test_names(const void *left, const void *right)
{
    const struct test_view *a = left;
    const struct test_view *b = right;
    return strcmp(a->name, b->name) ?: strcmp(a->status, b->status);
}

/* Sorted, since some frameworks run tests in any order. Messages hold addresses and timings. */
static void list_tests(const struct result_view *result, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct json_members it = {.rest = result->tests_json};
    size_t count = json_count(it.rest);
    struct test_view *tests = arena_alloc(&arena, count * sizeof *tests);
    for (size_t i = 0; json_next(&it); i++)
        tests[i] = test_view_decode(it.value, &arena);
    qsort(tests, count, sizeof *tests, compare_test_names);
    for (size_t i = 0; i < count; i++)
        buf_printf(out, "%s %s\n", tests[i].status, tests[i].name);
}

static void compare_tests(struct comparison *comparison, const struct result_view *before,
                          const struct result_view *after)
{
    AUTO_BUF struct buf was = {.max = before->tests_json.len};
    AUTO_BUF struct buf is = {.max = after->tests_json.len};
    list_tests(before, &was);
    list_tests(after, &is);
    compare_bytes(comparison, "tests", buf_span(&was), buf_span(&is));
}

/* A terminal's echo, and the output before a signal, fall wherever their timing puts them. */
static void compare_ending(struct comparison *comparison, const struct followed_process *process,
                           const struct result_view *before, const struct result_view *after)
{
    static const char *const members[] = {"running", "exit_code", "signal"};
    compare_members(comparison, members, ARRAY_LEN(members), before, after);
    if (process->has_terminal || before->signal || !process->replay.has_ended ||
        process->original.has_gap || process->replay.has_gap)
        return;
    for (int i = 0; i < STREAM_COUNT; i++)
        compare_bytes(comparison, stream_names[i], text_of(buf_span(&process->original.streams[i])),
                      text_of(buf_span(&process->replay.streams[i])));
}

static void compare_results(struct comparison *comparison, const struct result_view *before,
                            const struct result_view *after)
{
    compare_runs(comparison, before, after);
    /* What a wake has lost is no work of the step's. */
    if (!before->restored_json.data && !after->restored_json.data)
        compare_values(comparison, "state_lost", json_get(before->json, "state_lost"),
                       json_get(after->json, "state_lost"));
    if (before->error_reason && after->error_reason)
        compare_bytes(comparison, "error.reason", span_of(before->error_reason),
                      span_of(after->error_reason));
    compare_values(comparison, "interpreters", json_get(before->json, "interpreters"),
                   json_get(after->json, "interpreters"));
    compare_displays(comparison, before, after);
    compare_files(comparison, before, after);
    /* Its absence proves nothing, since older workers did not report it. */
    if (before->deleted_json.data)
        compare_values(comparison, "deleted", before->deleted_json, after->deleted_json);
    compare_tests(comparison, before, after);
    compare_cases(comparison, before, after);
}

size_t list_differences(const struct replayed_run *run, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view before =
        result_view_decode(record_object(run->original, RECORD_RESULT), &arena);
    struct comparison comparison = {.out = out};
    json_open_array(out, NULL);
    if (!op_is_process_step(record_op(run->original)))
        compare_results(&comparison, &before, run->result);
    else if (run->process)
        compare_ending(&comparison, run->process, &before, run->result);
    json_close_array(out);
    return comparison.count;
}
