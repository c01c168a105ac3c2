#include "gateway/api/e2b/file_steps.h"

#include <string.h>

#include "common/glob.h"
#include "common/json.h"
#include "common/utf8.h"
#include "gateway/api/e2b/call.h"
#include "gateway/api/e2b/sandbox.h"
#include "job/path.h"

const char *e2b_path_of_result(const char *path, struct arena *arena)
{
    if (*path == '/')
        return path;
    return strcmp(path, ".") == 0 ? E2B_HOME : arena_printf(arena, E2B_HOME "/%s", path);
}

const char *e2b_path_resolve(struct span path, struct arena *arena, struct error *err)
{
    if (!utf8_is_text(path)) {
        error_format(err, ERR_INVALID, "a path must be UTF-8 text, with no NUL");
        return NULL;
    }
    const char *whole = arena_copy(arena, path);
    if (*whole != '/')
        whole = arena_printf(arena, E2B_HOME "/%s", whole + path_is_within(whole, "~"));
    const char *resolved = path_in_session(whole, arena, err);
    if (resolved)
        return e2b_path_of_result(resolved, arena);
    error_format(err, ERR_INVALID, "the path \"%.*s\" is too long, or leads above /",
                 (int)utf8_head(path, 100).len, path.data);
    return NULL;
}

const char *e2b_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

size_t e2b_file_piece_bytes(const struct request *request)
{
    return MIN(config_max_message(request->config) / 4, MIB);
}

bool e2b_file_step_has_reason(const struct result_view *result, const char *reason)
{
    return result->error_reason && strcmp(result->error_reason, reason) == 0;
}

static unsigned status_of_refusal(const struct result_view *result)
{
    if (e2b_file_step_has_reason(result, "not_found"))
        return 404;
    if (e2b_file_step_has_reason(result, "no_space"))
        return 507;
    return e2b_file_step_has_reason(result, "denied") ? 403 : 400;
}

bool e2b_file_step_check(struct request *request, const struct result_view *result)
{
    if (result->status == STATUS_OK)
        return true;
    struct http_error error = e2b_error_of_result(request, result);
    if (result_view_has_error(result, "file_refused"))
        error.status = status_of_refusal(result);
    else if (result->status == STATUS_INVALID)
        error.status = 400; /* Not 404, which would stand for the file. */
    request_answer_error(request, error);
    return false;
}

struct file_view e2b_file_step_entry(const struct result_view *result, struct arena *arena)
{
    struct json_members files = {.rest = result->files_json};
    return file_view_decode(json_next(&files) ? files.value : (struct span){0}, arena);
}
