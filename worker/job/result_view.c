#include "job/result_view.h"

#include <limits.h>
#include <string.h>

#include "common/json.h"

enum member {
    ID,
    STATUS,
    EXIT_CODE,
    SIGNAL,
    COMPILE,
    ERROR,
    USAGE,
    WORKER,
    IMAGE,
    IMAGE_FINGERPRINT,
    VERSION,
    VALUE,
    DISPLAYS,
    STATE_LOST,
    RESTORED,
    NOT_KEPT,
    PREVIOUS_IMAGE,
    CHECKPOINT_SKIPPED,
    FINDINGS,
    DEPENDENCIES,
    ACCESS,
    PASSED,
    VERDICT,
    SCORE,
    NAME,
    MESSAGE,
    CASES,
    TESTS,
    STDOUT,
    STDOUT_BASE64,
    STDERR,
    STDERR_BASE64,
    DELETED,
    FILES,
    TRUNCATED,
    DUPLICATE,
    MEMBER_COUNT,
};

static const char *const member_names[MEMBER_COUNT] = {
    [ID] = "id",
    [STATUS] = "status",
    [EXIT_CODE] = "exit_code",
    [SIGNAL] = "signal",
    [COMPILE] = "compile",
    [ERROR] = "error",
    [USAGE] = "usage",
    [WORKER] = "worker",
    [IMAGE] = "image",
    [IMAGE_FINGERPRINT] = "image_fingerprint",
    [VERSION] = "version",
    [VALUE] = "value",
    [DISPLAYS] = "displays",
    [STATE_LOST] = "state_lost",
    [RESTORED] = "restored",
    [NOT_KEPT] = "not_kept",
    [PREVIOUS_IMAGE] = "previous_image",
    [CHECKPOINT_SKIPPED] = "checkpoint_skipped",
    [FINDINGS] = "findings",
    [DEPENDENCIES] = "dependencies",
    [ACCESS] = "access",
    [PASSED] = "passed",
    [VERDICT] = "verdict",
    [SCORE] = "score",
    [NAME] = "name",
    [MESSAGE] = "message",
    [CASES] = "cases",
    [TESTS] = "tests",
    [STDOUT] = "stdout",
    [STDOUT_BASE64] = "stdout_base64",
    [STDERR] = "stderr",
    [STDERR_BASE64] = "stderr_base64",
    [DELETED] = "deleted",
    [FILES] = "files",
    [TRUNCATED] = "truncated",
    [DUPLICATE] = "duplicate",
};

/* sandq writes these names itself, with no escapes. */
static bool is_quoted(struct span json, const char *name)
{
    return json.len >= 2 && json.data[0] == '"' &&
           span_is((struct span){.data = json.data + 1, .len = json.len - 2}, name);
}

/* In one pass, since a json_get for each would read a long stream many times. */
static void find_members(struct span json, struct span members[MEMBER_COUNT])
{
    for (struct json_members it = {.rest = json}; json_next(&it);)
        for (size_t i = 0; i < MEMBER_COUNT; i++)
            if (is_quoted(it.key, member_names[i]))
                members[i] = it.value;
}

static bool lists(struct span array, const char *name)
{
    for (struct json_members it = {.rest = array}; json_next(&it);)
        if (is_quoted(it.value, name))
            return true;
    return false;
}

static const char *text_of(struct span json, struct arena *arena)
{
    return json_string(json, arena).data;
}

/* Casting a number that is out of range would be undefined. */
static int64_t whole_number_of(struct span json, int64_t most)
{
    return (int64_t)MIN(MAX(json_number(json), -(double)most), (double)most);
}

static struct stream_view stream_of(struct span text, struct span base64, bool truncated)
{
    return (struct stream_view){.text_json = text, .base64_json = base64, .truncated = truncated};
}

static struct usage_view usage_of(struct span json)
{
    return (struct usage_view){
        .wall_ms = json_number(json_get(json, "wall_ms")),
        .cpu_ms = json_number(json_get(json, "cpu_ms")),
        .cpu_wait_ms = json_number(json_get(json, "cpu_wait_ms")),
        .memory_peak_kb = json_number(json_get(json, "memory_peak_kb")),
    };
}

struct result_view result_view_decode(struct span json, struct arena *arena)
{
    struct span member[MEMBER_COUNT] = {0};
    find_members(json, member);
    struct span cut = member[TRUNCATED];
    struct result_view result = {
        .json = json,
        .id = text_of(member[ID], arena),
        .worker = text_of(member[WORKER], arena),
        .image = text_of(member[IMAGE], arena),
        .image_fingerprint = text_of(member[IMAGE_FINGERPRINT], arena),
        .version = text_of(member[VERSION], arena),
        .status_text = text_of(member[STATUS], arena) ?: "",
        .error_code = text_of(json_get(member[ERROR], "code"), arena),
        .error_reason = text_of(json_get(member[ERROR], "reason"), arena),
        .error_message = text_of(json_get(member[ERROR], "message"), arena),
        .has_exit_code = json_type_of(member[EXIT_CODE]) == JSON_NUMBER,
        .exit_code = (int)whole_number_of(member[EXIT_CODE], INT_MAX),
        .signal = text_of(member[SIGNAL], arena),
        .compile_json = member[COMPILE],
        .streams[STREAM_STDOUT] =
            stream_of(member[STDOUT], member[STDOUT_BASE64], lists(cut, "stdout")),
        .streams[STREAM_STDERR] =
            stream_of(member[STDERR], member[STDERR_BASE64], lists(cut, "stderr")),
        .usage = usage_of(member[USAGE]),
        .value = json_string(member[VALUE], arena),
        .verdict = verdict_parse(text_of(member[VERDICT], arena)),
        .score = json_number(member[SCORE]),
        .name = text_of(member[NAME], arena),
        .message = text_of(member[MESSAGE], arena),
        .graded = json_type_of(member[PASSED]) == JSON_BOOL,
        .passed = span_is(member[PASSED], "true"),
        .state_lost = span_is(member[STATE_LOST], "true"),
        .restored_json = member[RESTORED],
        .not_kept_json = member[NOT_KEPT],
        .previous_image = text_of(member[PREVIOUS_IMAGE], arena),
        .checkpoint_skipped = text_of(member[CHECKPOINT_SKIPPED], arena),
        .duplicate = span_is(member[DUPLICATE], "true"),
        .files_truncated = lists(cut, "files"),
        .figures_truncated = lists(cut, "figures"),
        .displays_truncated = lists(cut, "displays"),
        .data_truncated = lists(cut, "data"),
        .displays_json = member[DISPLAYS],
        .files_json = member[FILES],
        .deleted_json = member[DELETED],
        .cases_json = member[CASES],
        .tests_json = member[TESTS],
        .findings_json = member[FINDINGS],
        .access_json = member[ACCESS],
        .resolved_json = json_get(member[DEPENDENCIES], "resolved"),
        .packages_cache = text_of(json_get(member[DEPENDENCIES], "cache"), arena),
        .has_dependencies = member[DEPENDENCIES].data != NULL,
    };
    if (!status_parse(result.status_text, &result.status))
        result.status = STATUS_SYSTEM_ERROR;
    return result;
}

bool result_view_has_error(const struct result_view *result, const char *code)
{
    return result->error_code && strcmp(result->error_code, code) == 0;
}

bool result_view_has_ending(const struct result_view *result)
{
    switch (result->status) {
    case STATUS_OK:
    case STATUS_ERROR:
    case STATUS_COMPILE_ERROR:
    case STATUS_TIMEOUT:
    case STATUS_MEMORY_LIMIT:
        return result->has_exit_code;
    default:
        return false;
    }
}

bool result_view_has_timed_out(const struct result_view *result)
{
    return result->status == STATUS_TIMEOUT || result_view_has_error(result, "compile_timeout");
}

double usage_view_own_ms(struct usage_view usage)
{
    return MAX(usage.wall_ms - usage.cpu_wait_ms, 0);
}

bool result_view_is_truncated(const struct result_view *result)
{
    return result->streams[STREAM_STDOUT].truncated || result->streams[STREAM_STDERR].truncated ||
           result->files_truncated || result->figures_truncated || result->displays_truncated ||
           result->data_truncated;
}

static bool add_decoded(struct buf *out, struct span base64_json)
{
    AUTO_ARENA struct arena arena = {0};
    struct span encoded = json_string(base64_json, &arena);
    out->max = MAX(out->max, out->len + base64_json.len);
    return encoded.data && base64_decode(out, encoded);
}

struct span result_view_text(const struct result_view *result, int stream, struct arena *arena)
{
    return json_string(result->streams[stream].text_json, arena);
}

struct span result_view_bytes(const struct result_view *result, int stream, struct arena *arena)
{
    AUTO_BUF struct buf exact = {0};
    if (!add_decoded(&exact, result->streams[stream].base64_json))
        return result_view_text(result, stream, arena);
    return (struct span){.data = arena_copy(arena, buf_span(&exact)), .len = exact.len};
}

static void decode_listed(struct file_view *file, const struct json_members *it,
                          struct arena *arena)
{
    if (is_quoted(it->key, "type"))
        file->type = text_of(it->value, arena);
    else if (is_quoted(it->key, "mode"))
        file->mode = (unsigned)whole_number_of(it->value, INT32_MAX) & 07777;
    else if (is_quoted(it->key, "modified"))
        file->modified = text_of(it->value, arena);
    else if (is_quoted(it->key, "target"))
        file->target = text_of(it->value, arena);
    else if (is_quoted(it->key, "target_type"))
        file->target_type = text_of(it->value, arena);
    else if (is_quoted(it->key, "incomplete"))
        file->incomplete = span_is(it->value, "true");
}

bool file_view_leads_to_folder(const struct file_view *file)
{
    return strcmp(file->target_type ?: file->type ?: "", "folder") == 0;
}

struct file_view file_view_decode(struct span json, struct arena *arena)
{
    struct file_view file = {.path = ""};
    for (struct json_members it = {.rest = json}; json_next(&it);) {
        if (is_quoted(it.key, "path"))
            file.path = text_of(it.value, arena) ?: "";
        else if (is_quoted(it.key, "blob"))
            file.blob = text_of(it.value, arena);
        else if (is_quoted(it.key, "size"))
            file.size = (uint64_t)MAX(whole_number_of(it.value, INT64_C(1) << 62), 0);
        else if (is_quoted(it.key, "omitted"))
            file.omitted = span_is(it.value, "true");
        else if (is_quoted(it.key, "content_base64") && json_type_of(it.value) == JSON_STRING)
            file.base64_json = it.value;
        else
            decode_listed(&file, &it, arena);
    }
    return file;
}

bool file_view_read(const struct file_view *file, struct buf *content)
{
    return add_decoded(content, file->base64_json);
}

struct span display_view_markup(struct span json, struct arena *arena)
{
    static const char *const types[] = {"text/markdown", "text/latex", "text/html"};
    if (!starts_with(text_of(json_get(json, "text/plain"), arena) ?: "<IPython.", "<IPython."))
        return (struct span){0};
    for (size_t i = 0; i < ARRAY_LEN(types); i++)
        if (json_get(json, types[i]).data)
            return json_string(json_get(json, types[i]), arena);
    return json_get(json, "application/json");
}

struct test_view test_view_decode(struct span json, struct arena *arena)
{
    return (struct test_view){
        .name = text_of(json_get(json, "name"), arena) ?: "",
        .status = text_of(json_get(json, "status"), arena) ?: "",
        .message = text_of(json_get(json, "message"), arena) ?: "",
    };
}

struct finding_view finding_view_decode(struct span json, struct arena *arena)
{
    return (struct finding_view){
        .line = whole_number_of(json_get(json, "line"), INT_MAX),
        .message = text_of(json_get(json, "message"), arena) ?: "",
    };
}

struct access_view access_view_decode(struct span json)
{
    struct span network = json_get(json, "network");
    struct access_view access = {
        .has_network = json_type_of(network) != JSON_NULL && !is_quoted(network, "none"),
        .has_secrets = json_count(json_get(json, "secrets")) > 0,
    };
    for (struct json_members volume = {.rest = json_get(json, "volumes")}; json_next(&volume);) {
        access.has_volumes = true;
        if (!span_is(json_get(volume.value, "writable"), "false"))
            access.may_write_volumes = true;
    }
    return access;
}
