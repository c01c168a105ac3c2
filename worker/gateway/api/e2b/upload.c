#include "gateway/api/e2b/upload.h"

#include <stdlib.h>

#include "common/json_write.h"
#include "gateway/api/e2b/file_steps.h"
#include "gateway/api/e2b/sandbox.h"
#include "gateway/api/e2b/upload_body.h"
#include "gateway/buffer_limit.h"

/* What the client has gateway.transfer_timeout_s to send. */
#define TIMED_BYTES (256 * KIB)

struct upload {
    struct request *request;
    struct upload_body *body; /* NULL once all of it is decoded. */
    bool has_whole_body;
    size_t untimed_bytes;
    size_t file_count;
    struct buf answer; /* An open array. */

    struct buf path;    /* Of the file that is being read. Empty before the first. */
    struct buf content; /* Of that file, from `offset` on. */
    uint64_t offset;
    bool has_unsent_file;
    struct buf entries; /* An open array, for the next step's `files`; or empty. */
};

static void upload_free(void *context)
{
    struct upload *upload = context;
    upload_body_free(upload->body);
    buf_free(&upload->answer);
    buf_free(&upload->path);
    buf_free(&upload->content);
    buf_free(&upload->entries);
    free(upload);
}

/* Gathering a step. */

static size_t gathered_bytes(const struct upload *upload)
{
    return upload->entries.len + upload->content.len;
}

/* A file's first piece has no offset, and so empties it. */
static void add_entry(struct upload *upload)
{
    struct buf *entries = &upload->entries;
    if (!upload->has_unsent_file && !upload->content.len)
        return;
    if (!entries->len)
        json_open_array(entries, NULL);
    json_open_object(entries, NULL);
    json_put_span(entries, "path", buf_span(&upload->path));
    json_put_base64(entries, "content_base64", buf_span(&upload->content));
    if (upload->offset)
        json_put_int(entries, "offset", (int64_t)upload->offset);
    json_close_object(entries);
    upload->offset += upload->content.len;
    upload->has_unsent_file = false;
    buf_free(&upload->content);
}

static const char *choose_path(const struct upload *upload, struct span name, struct arena *arena,
                               struct error *err)
{
    const char *in_query = request_query(upload->request, "path");
    if (is_set(in_query) && upload->file_count)
        error_format(err, ERR_INVALID, "`path` is for one file; leave it out, and name each part");
    else if (!is_set(in_query) && !name.data)
        error_format(err, ERR_INVALID, "name the file in the parameter `path`");
    else
        return e2b_path_resolve(is_set(in_query) ? span_of(in_query) : name, arena, err);
    return NULL;
}

static bool begin_file(void *context, struct span name, struct error *err)
{
    struct upload *upload = context;
    AUTO_ARENA struct arena arena = {0};
    const char *path = choose_path(upload, name, &arena, err);
    if (!path)
        return false;
    add_entry(upload);
    buf_truncate(&upload->path, 0);
    buf_add_text(&upload->path, path);
    upload->offset = 0;
    upload->has_unsent_file = true;

    json_open_object(&upload->answer, NULL);
    json_put_text(&upload->answer, "name", e2b_path_name(path));
    json_put_text(&upload->answer, "type", "file");
    json_put_text(&upload->answer, "path", path);
    json_close_object(&upload->answer);
    if (++upload->file_count > MAX_JOB_FILES || upload->answer.overflowed)
        return error_set(err, ERR_TOO_LARGE, "there are too many files; send them in parts of %zu",
                         upload->file_count - 1);
    return true;
}

static bool add_content(void *context, struct span bytes, struct error *err)
{
    struct upload *upload = context;
    return buf_add_span(&upload->content, bytes) ||
           error_set(err, ERR_TOO_LARGE, "a piece of the file does not fit in a step");
}

/* Sending it. */

static void recount(struct upload *upload)
{
    upload->request->route_bytes = gathered_bytes(upload) + upload->answer.len;
    request_recount(upload->request);
}

static bool advance(struct upload *upload);

static void on_written(struct request *request, const struct result_view *result, struct buf *json)
{
    (void)json;
    if (e2b_file_step_check(request, result) && advance(request->route_context))
        request_resume(request);
}

static void send_step(struct upload *upload)
{
    json_close_array(&upload->entries);
    struct buf step = e2b_step_begin(upload->request, OP_WRITE);
    step.overflowed |= upload->entries.overflowed;
    if (!step.overflowed)
        json_put_raw(&step, "files", buf_span(&upload->entries));
    buf_free(&upload->entries);
    recount(upload);
    e2b_change_submit(upload->request, &step, on_written);
}

static void answer(struct upload *upload)
{
    struct buf files = upload->answer;
    upload->answer = (struct buf){0};
    files.max++;
    json_close_array(&files);
    recount(upload);
    request_answer_json(upload->request, 200, files);
}

static bool is_step_full(const struct upload *upload)
{
    return gathered_bytes(upload) >= e2b_file_piece_bytes(upload->request);
}

/* Until a step is full, or the bytes that have come are used up. */
static bool decode(struct upload *upload, struct error *err)
{
    while (upload->body && upload_body_has_more(upload->body) && !is_step_full(upload))
        if (!upload_body_decode(upload->body, err))
            return false;
    if (!upload->body || !upload->has_whole_body || upload_body_has_more(upload->body))
        return true;
    bool is_whole = upload_body_end(upload->body, err);
    upload_body_free(upload->body);
    upload->body = NULL;
    return is_whole;
}

/* Returns whether it needs more of the body. If not, it has sent a step or has answered. */
static bool advance(struct upload *upload)
{
    struct error err = {0};
    if (!decode(upload, &err)) {
        request_answer_error(upload->request, http_error_of_bad_request(&err));
        return false;
    }
    if (upload->body && !is_step_full(upload)) {
        recount(upload);
        return true;
    }
    add_entry(upload);
    if (upload->entries.len)
        send_step(upload);
    else
        answer(upload);
    return false;
}

static bool take_body(struct request *request, struct span bytes)
{
    struct upload *upload = request->route_context;
    upload->has_whole_body = bytes.len == 0;
    /* What came before is decoded only now, since this piece can still be put off. */
    if (!advance(upload))
        return request->status != 0;
    if (!buffer_limit_check_body(request, bytes.len))
        return true;
    upload_body_add(upload->body, bytes);
    upload->untimed_bytes += bytes.len;
    if (upload->untimed_bytes >= TIMED_BYTES) {
        upload->untimed_bytes = 0;
        connection_set_timeout(request->connection, request->config->gateway.transfer_timeout_s);
    }
    return true;
}

void e2b_serve_upload(struct request *request, const struct gateway_services *services)
{
    (void)services;
    if (!e2b_check_user(request))
        return;
    if (request_has_header_starting(request, "X-Metadata-")) {
        request_fail(request, NULL, 400, "unsupported",
                     "file metadata is not supported; leave `metadata` out");
        return;
    }
    size_t most = config_max_message(request->config);
    struct upload *upload = must_alloc(sizeof *upload);
    *upload = (struct upload){
        .request = request,
        .answer.max = most,
        .path.max = most,
        .content.max = most,
        .entries.max = most,
    };
    request->route_context = upload;
    request->free_route_context = upload_free;
    json_open_array(&upload->answer, NULL);
    struct error err = {0};
    struct upload_sink sink = {
        .begin_file = begin_file, .add_content = add_content, .context = upload};
    upload->body = upload_body_create(request, sink, &err);
    if (!upload->body) {
        request_answer_error(request, http_error_of_bad_request(&err));
        return;
    }
    request->take_body = take_body;
    request->takes_body_at_once = true;
}
