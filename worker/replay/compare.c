#include "replay/compare.h"

#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "replay/diff.h"

enum { MAX_LISTED = 20, FIELD_SIZE = 512, DIGEST_DIGITS = 16 };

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

static void note_difference(struct comparison *comparison, const char *name, struct span before,
                            struct span after)
{
    if (++comparison->count > MAX_LISTED)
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
        note_difference(comparison, name, before, after);
}

/* Digit for digit, but in any order of keys. */
static void compare_values(struct comparison *comparison, const char *name, struct span before,
                           struct span after)
{
    before = before.data ? before : span_of("null");
    after = after.data ? after : span_of("null");
    if (!json_equal(before, after))
        note_difference(comparison, name, before, after);
}

static struct buf decode(struct span base64)
{
    AUTO_ARENA struct arena arena = {0};
    struct buf bytes = {.max = base64.len};
    if (!base64_decode(&bytes, json_string(base64, &arena)))
        buf_add_span(&bytes, base64);
    return bytes;
}

static struct buf exact_stream(struct span result, const char *name)
{
    char base64_name[32];
    text_format(base64_name, sizeof base64_name, "%s_base64", name);
    struct span base64 = json_get(result, base64_name);
    if (base64.data)
        return decode(base64);
    AUTO_ARENA struct arena arena = {0};
    struct buf bytes = {.max = result.len};
    buf_add_span(&bytes, json_string(json_get(result, name), &arena));
    return bytes;
}

/* What a result and each of its cases have in common. */
static void compare_runs(struct comparison *comparison, struct span before, struct span after)
{
    static const char *const values[] = {"status",    "exit_code", "signal", "passed",
                                         "exception", "data",      "value",  "state_lost"};
    static const char *const streams[] = {"stdout", "stderr"};
    for (size_t i = 0; i < ARRAY_LEN(values); i++)
        compare_values(comparison, values[i], json_get(before, values[i]),
                       json_get(after, values[i]));
    for (size_t i = 0; i < ARRAY_LEN(streams); i++) {
        AUTO_BUF struct buf was = exact_stream(before, streams[i]);
        AUTO_BUF struct buf is = exact_stream(after, streams[i]);
        compare_bytes(comparison, streams[i], buf_span(&was), buf_span(&is));
    }
}

struct file {
    const char *path;
    struct span entry;
};

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct file *)left)->path, ((const struct file *)right)->path);
}

/* Ends with a file that has no path. */
static const struct file *sorted_files(struct span result, struct arena *arena)
{
    struct json_members it = {.rest = json_get(result, "files")};
    size_t count = json_count(it.rest);
    struct file *files = arena_alloc(arena, (count + 1) * sizeof *files);
    for (size_t i = 0; json_next(&it); i++)
        files[i] =
            (struct file){json_string(json_get(it.value, "path"), arena).data ?: "", it.value};
    qsort(files, count, sizeof *files, compare_paths);
    return files;
}

static struct span describe_file(struct span entry, char text[64])
{
    text_format(text, 64, "a file of %.0f bytes", json_number(json_get(entry, "size")));
    return span_of(entry.data ? text : "no such file");
}

/* A file that is missing on one side, or was too large to come back, has only its size. */
static void compare_file(struct comparison *comparison, const char *path, struct span before,
                         struct span after)
{
    AUTO_BUF struct buf name = {.max = strlen(path) + 8};
    buf_printf(&name, "files/%s", path);
    struct span contents[] = {json_get(before, "content_base64"),
                              json_get(after, "content_base64")};
    if (contents[0].data && contents[1].data) {
        AUTO_BUF struct buf was = decode(contents[0]);
        AUTO_BUF struct buf is = decode(contents[1]);
        compare_bytes(comparison, buf_text(&name), buf_span(&was), buf_span(&is));
    } else {
        char texts[2][64];
        compare_bytes(comparison, buf_text(&name), describe_file(before, texts[0]),
                      describe_file(after, texts[1]));
    }
}

static void compare_files(struct comparison *comparison, struct span before, struct span after)
{
    AUTO_ARENA struct arena arena = {0};
    const struct file *was = sorted_files(before, &arena);
    const struct file *is = sorted_files(after, &arena);
    while (was->path || is->path) {
        int order = !was->path ? 1 : !is->path ? -1 : compare_paths(was, is);
        const char *path = order <= 0 ? was->path : is->path;
        struct span old_entry = order <= 0 ? was++->entry : (struct span){0};
        struct span new_entry = order >= 0 ? is++->entry : (struct span){0};
        compare_file(comparison, path, old_entry, new_entry);
    }
}

static void compare_cases(struct comparison *comparison, struct span before, struct span after)
{
    struct json_members was = {.rest = json_get(before, "cases")};
    struct json_members is = {.rest = json_get(after, "cases")};
    char counts[2][48];
    text_format(counts[0], sizeof counts[0], "%zu ran", json_count(was.rest));
    text_format(counts[1], sizeof counts[1], "%zu ran", json_count(is.rest));
    compare_bytes(comparison, "cases", span_of(counts[0]), span_of(counts[1]));
    for (size_t i = 0; json_next(&was) && json_next(&is); i++) {
        text_format(comparison->prefix, sizeof comparison->prefix, "cases[%zu].", i);
        compare_runs(comparison, was.value, is.value);
    }
}

size_t compare_results(struct span before, struct span after, struct buf *out)
{
    struct comparison comparison = {.out = out};
    compare_runs(&comparison, before, after);
    compare_files(&comparison, before, after);
    /* Its absence proves nothing, since older workers did not report it. */
    if (json_get(before, "deleted").data)
        compare_values(&comparison, "deleted", json_get(before, "deleted"),
                       json_get(after, "deleted"));
    compare_cases(&comparison, before, after);
    return comparison.count;
}
