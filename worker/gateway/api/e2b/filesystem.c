#include "gateway/api/e2b/filesystem.h"

#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "gateway/api/e2b/connect.h"
#include "gateway/api/e2b/file_steps.h"
#include "gateway/api/e2b/sandbox.h"

#define SERVICE "/filesystem.Filesystem/"

/* No path is long enough to go deeper. */
enum { MAX_DEPTH = 1000 };

struct file_call {
    const char *path; /* Absolute. */
    int64_t depth;
    struct http_error refusal; /* Of a folder that could not be made. */
};

/* Entries. */

static bool is_type(const char *type, const char *name)
{
    return type && strcmp(type, name) == 0;
}

static const char *describe_type(const struct file_view *file)
{
    if (file_view_leads_to_folder(file))
        return "FILE_TYPE_DIRECTORY";
    if (is_type(file->type, "file") || is_type(file->target_type, "file"))
        return "FILE_TYPE_FILE";
    return file->target ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_UNSPECIFIED";
}

static void put_permissions(struct buf *out, const struct file_view *file)
{
    char text[] = "-rwxrwxrwx";
    if (file->target)
        text[0] = 'L';
    else if (is_type(file->type, "folder"))
        text[0] = 'd';
    for (size_t bit = 0; bit < 9; bit++)
        if (!(file->mode & 1U << bit))
            text[9 - bit] = '-';
    json_put_text(out, "permissions", text);
}

static const char *absolute_target(const char *link, const char *target, struct arena *arena)
{
    if (*target == '/')
        return target;
    const char *joined =
        arena_printf(arena, "%.*s%s", (int)(e2b_path_name(link) - link), link, target);
    return e2b_path_resolve(span_of(joined), arena, &(struct error){0}) ?: joined;
}

static void put_entry(struct buf *out, const char *name, const struct file_view *file)
{
    AUTO_ARENA struct arena arena = {0};
    const char *path = e2b_path_of_result(file->path, &arena);
    json_open_object(out, name);
    json_put_text(out, "name", e2b_path_name(path));
    json_put_text(out, "type", describe_type(file));
    json_put_text(out, "path", path);
    json_put_int(out, "size", (int64_t)file->size);
    json_put_int(out, "mode", file->mode);
    put_permissions(out, file);
    json_put_text(out, "owner", E2B_USER);
    json_put_text(out, "group", E2B_USER);
    json_put_text(out, "modifiedTime", file->modified);
    if (file->target) {
        json_put_bool(out, "isSymlink", true);
        json_put_text(out, "symlinkTarget", absolute_target(path, file->target, &arena));
    }
    json_close_object(out);
}

static void answer_with_entry(struct request *request, const struct result_view *result,
                              struct buf *json)
{
    (void)json;
    if (!e2b_file_step_check(request, result))
        return;
    AUTO_ARENA struct arena arena = {0};
    struct file_view file = e2b_file_step_entry(result, &arena);
    struct buf out = {.max = 64 * KIB};
    json_open_object(&out, NULL);
    put_entry(&out, "entry", &file);
    json_close_object(&out);
    connect_answer(request, out);
}

/* Requests. */

/* An absent one is empty, as protobuf has it, and so is the home folder. */
static const char *read_path(struct request *request, struct span message, const char *name)
{
    struct error err = {0};
    struct span value = json_get_non_null(message, name);
    struct span text = value.data ? json_string(value, &request->arena) : span_of("");
    const char *path = text.data ? e2b_path_resolve(text, &request->arena, &err) : NULL;
    if (!path)
        connect_fail(request, "invalid_argument", "%s: %s", name,
                     text.data ? err.message : "must be a string");
    return path;
}

/* NULL if it has answered. */
static struct file_call *begin_call(struct request *request, const char *path_name,
                                    struct span *message)
{
    if (!e2b_check_user(request) || !connect_read_message(request, message))
        return NULL;
    struct file_call *call = arena_alloc(&request->arena, sizeof *call);
    request->route_context = call;
    call->path = read_path(request, *message, path_name);
    return call->path ? call : NULL;
}

static struct buf begin_step(const struct request *request, enum op op)
{
    const struct file_call *call = request->route_context;
    struct buf step = e2b_step_begin(request, op);
    json_put_text(&step, "path", call->path);
    return step;
}

static void send_stat(struct request *request, const struct job_handlers *handlers)
{
    struct buf step = begin_step(request, OP_STAT);
    route_step_submit(request, &step, handlers);
}

static void serve_stat(struct request *request, const struct gateway_services *services)
{
    static const struct job_handlers handlers = {.on_result = answer_with_entry,
                                                 .takes_invalid = true};
    (void)services;
    if (begin_call(request, "path", &(struct span){0}))
        send_stat(request, &handlers);
}

static void serve_move(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct span message = {0};
    if (!begin_call(request, "source", &message))
        return;
    const char *destination = read_path(request, message, "destination");
    if (!destination)
        return;
    struct buf step = begin_step(request, OP_MOVE);
    json_put_text(&step, "to", destination);
    e2b_change_submit(request, &step, answer_with_entry);
}

static void on_removed(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    if (e2b_file_step_has_reason(result, "not_found") || e2b_file_step_check(request, result))
        connect_answer_empty(request);
}

static void serve_remove(struct request *request, const struct gateway_services *services)
{
    (void)services;
    if (!begin_call(request, "path", &(struct span){0}))
        return;
    struct buf step = begin_step(request, OP_REMOVE);
    json_put_bool(&step, "recursive", true);
    e2b_change_submit(request, &step, on_removed);
}

/* Making a folder. The SDK takes "already_exists" to mean that the folder is there. */

static void on_obstacle(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    AUTO_ARENA struct arena arena = {0};
    const struct file_call *call = request->route_context;
    struct file_view file = e2b_file_step_entry(result, &arena);
    if (file_view_leads_to_folder(&file))
        connect_fail(request, "already_exists", "the folder %s exists", call->path);
    else
        request_answer_error(request, call->refusal);
}

static void on_made(struct request *request, const struct result_view *result, struct buf *json)
{
    static const struct job_handlers handlers = {.on_result = on_obstacle, .takes_invalid = true};
    struct file_call *call = request->route_context;
    /* That is also the reason for the home folder itself, and for /tmp. */
    bool is_denied = e2b_file_step_has_reason(result, "denied");
    if (!is_denied && !e2b_file_step_has_reason(result, "exists")) {
        answer_with_entry(request, result, json);
        return;
    }
    call->refusal = (struct http_error){
        .status = is_denied ? 403 : 400,
        .code = "file_refused",
        .message = arena_copy(&request->arena, span_of(result->error_message ?: "")),
    };
    send_stat(request, &handlers);
}

static void serve_make_dir(struct request *request, const struct gateway_services *services)
{
    (void)services;
    if (!begin_call(request, "path", &(struct span){0}))
        return;
    struct buf step = begin_step(request, OP_MKDIR);
    e2b_change_submit(request, &step, on_made);
}

/* Listing. The answer grows in the request's route_state, by a step's page at a time. */

static void ask_for_page(struct request *request, const char *after);

static void end_listing(struct request *request)
{
    struct buf out = request->route_state;
    request->route_state = (struct buf){0};
    json_close_array(&out);
    json_close_object(&out);
    if (!out.overflowed) {
        connect_answer(request, out);
        return;
    }
    connect_fail(request, "invalid_argument",
                 "the listing is over %zu MiB; ask for less depth, or use a command",
                 out.max / MIB);
    buf_free(&out);
}

static void on_page(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    if (!e2b_file_step_check(request, result))
        return;
    AUTO_ARENA struct arena arena = {0};
    const struct file_call *call = request->route_context;
    const char *last = NULL;
    for (struct json_members item = {.rest = result->files_json}; json_next(&item);) {
        struct file_view file = file_view_decode(item.value, &arena);
        if (strcmp(e2b_path_of_result(file.path, &arena), call->path) == 0) {
            connect_fail(request, "invalid_argument", "%s is not a folder", call->path);
            return;
        }
        put_entry(&request->route_state, NULL, &file);
        last = file.path;
    }
    request_recount(request);
    if (result->files_truncated && last && !request->route_state.overflowed)
        ask_for_page(request, last);
    else
        end_listing(request);
}

static void ask_for_page(struct request *request, const char *after)
{
    static const struct job_handlers handlers = {.on_result = on_page, .takes_invalid = true};
    const struct file_call *call = request->route_context;
    struct buf step = begin_step(request, OP_LIST);
    json_put_int(&step, "depth", call->depth);
    if (after)
        json_put_text(&step, "after", after);
    route_step_submit(request, &step, &handlers);
}

static void serve_list_dir(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct span message = {0};
    struct file_call *call = begin_call(request, "path", &message);
    if (!call)
        return;
    struct span depth = json_get_non_null(message, "depth");
    if (depth.data && (json_type_of(depth) != JSON_NUMBER || json_number(depth) < 0)) {
        connect_fail(request, "invalid_argument", "depth: must be a number, of 1 or more");
        return;
    }
    call->depth = (int64_t)MIN(MAX(json_number(depth), 1), MAX_DEPTH);
    request->route_state.max = config_max_message(request->config);
    json_open_object(&request->route_state, NULL);
    json_open_array(&request->route_state, "entries");
    ask_for_page(request, NULL);
}

static void refuse_watching(struct request *request, const struct gateway_services *services)
{
    (void)services;
    connect_fail(request, "unimplemented",
                 "watching a folder (watch_dir) is not supported; call files.list again instead");
}

static const struct route routes[] = {
    {"POST", SERVICE "ListDir", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_list_dir},
    {"POST", SERVICE "Stat", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_stat},
    {"POST", SERVICE "MakeDir", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_make_dir},
    {"POST", SERVICE "Move", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_move},
    {"POST", SERVICE "Remove", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_remove},
    {"POST", SERVICE "WatchDir", AUTH_BY_LOOK_UP, WAITS_FOR_DATABASE, refuse_watching},
    {"POST", SERVICE "CreateWatcher", AUTH_BY_LOOK_UP, WAITS_FOR_DATABASE, refuse_watching},
    {"POST", SERVICE "GetWatcherEvents", AUTH_BY_LOOK_UP, WAITS_FOR_DATABASE, refuse_watching},
    {"POST", SERVICE "RemoveWatcher", AUTH_BY_LOOK_UP, WAITS_FOR_DATABASE, refuse_watching},
};

const struct protocol e2b_filesystem_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .answer_error = connect_answer_error,
    .look_up = e2b_look_up_with_token,
    .needs_sandbox_header = true,
};
