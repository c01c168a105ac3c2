#include "gateway/api/e2b/files.h"

#include "common/json_write.h"
#include "gateway/api/e2b/file_steps.h"
#include "gateway/api/e2b/sandbox.h"
#include "gateway/api/e2b/upload.h"

#define CONTENT_TYPE "application/octet-stream"

struct download {
    const char *path;
    uint64_t size; /* As the first piece found it. What the file gains later is left out. */
    uint64_t offset;
};

static void ask_for_piece(struct request *request);

static void begin_answer(struct request *request, uint64_t size)
{
    struct download *download = request->route_context;
    download->size = size;
    request_answer_in_pieces(request, CONTENT_TYPE, size, ask_for_piece);
    request_add_header(request, "Content-Disposition", "attachment");
    request_add_header(request, "X-Content-Type-Options", "nosniff");
}

static uint64_t next_length(const struct request *request)
{
    const struct download *download = request->route_context;
    size_t most = e2b_file_piece_bytes(request);
    return request->status ? MIN(download->size - download->offset, most) : most;
}

static void on_piece(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    if (!e2b_file_step_check(request, result))
        return;
    AUTO_ARENA struct arena arena = {0};
    struct download *download = request->route_context;
    struct file_view file = e2b_file_step_entry(result, &arena);
    if (!request->status)
        begin_answer(request, file.size);
    struct buf piece = {0};
    /* If the file has shrunk, only a broken connection can tell the client. */
    if (!file_view_read(&file, &piece) || piece.len != next_length(request)) {
        buf_free(&piece);
        request_drop(request);
        return;
    }
    download->offset += piece.len;
    request_send_piece(request, piece, download->offset == download->size);
    request_recount(request);
}

static void ask_for_piece(struct request *request)
{
    static const struct job_handlers handlers = {.on_result = on_piece, .takes_invalid = true};
    struct download *download = request->route_context;
    struct buf step = e2b_step_begin(request, OP_READ);
    json_put_texts(&step, "paths", (struct strings){.items = &download->path, .count = 1});
    json_put_int(&step, "offset", (int64_t)download->offset);
    json_put_int(&step, "length", (int64_t)next_length(request));
    route_step_submit(request, &step, &handlers);
}

static void serve_download(struct request *request, const struct gateway_services *services)
{
    (void)services;
    if (!e2b_check_user(request))
        return;
    struct error err = {0};
    const char *path = request_query(request, "path");
    struct download *download = arena_alloc(&request->arena, sizeof *download);
    request->route_context = download;
    if (is_set(path))
        download->path = e2b_path_resolve(span_of(path), &request->arena, &err);
    else
        error_format(&err, ERR_INVALID, "name the file in the parameter `path`");
    if (download->path)
        ask_for_piece(request);
    else
        request_answer_error(request, http_error_of_bad_request(&err));
}

static void answer_error(struct request *request, const struct http_error *error)
{
    /* A download that has begun has promised its length. */
    if (request->status)
        request_drop(request);
    else
        e2b_answer_error(request, error);
}

static const struct route routes[] = {
    {"GET", "/files", AUTH_BY_LOOK_UP, WAITS_FOR_JOB, serve_download},
    {"POST", "/files", AUTH_BY_LOOK_UP, WAITS_FOR_UPLOAD, e2b_serve_upload},
};

const struct protocol e2b_files_protocol = {
    .routes = routes,
    .route_count = ARRAY_LEN(routes),
    .answer_error = answer_error,
    .look_up = e2b_look_up_with_token,
    .needs_sandbox_header = true,
};
