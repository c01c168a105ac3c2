#include "client/session_client.h"

#include <unistd.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/percent.h"
#include "common/temporary_file.h"

struct buf session_client_begin(const struct session_client *session, const char *op,
                                const char *id)
{
    struct buf job = job_sender_begin(session->sender, id);
    if (op)
        json_put_text(&job, "op", op);
    json_put_text(&job, "session", session->name);
    return job;
}

struct buf session_client_begin_files(const struct session_client *session, const char *op)
{
    struct buf job = session_client_begin(session, op, NULL);
    json_put_bool(&job, "percent_encoded", true);
    return job;
}

void session_client_put_name(struct buf *job, const char *member, const char *name)
{
    AUTO_ARENA struct arena arena = {0};
    json_put_text(job, member, percent_encode_name(name, &arena));
}

bool session_client_is_gone(const struct result_view *result)
{
    return result_view_has_error(result, "session_not_found") ||
           result_view_has_error(result, "session_expired") ||
           result_view_has_error(result, "session_lost");
}

bool session_client_call(const struct session_client *session, struct buf *job,
                         struct received_result *result, struct error *err)
{
    if (!job_sender_send(session->sender, job, NULL, result, err))
        return false;
    if (result->view.status == STATUS_OK)
        return true;
    if (result_view_has_error(&result->view, "file_refused"))
        return error_set(err, ERR_INVALID, "%s", result->view.error_message ?: "");
    return error_set(err, session_client_is_gone(&result->view) ? ERR_NOT_FOUND : ERR_SYSTEM, "%s",
                     result->view.error_message ?: "the operation failed");
}

bool session_client_open(const struct session_client *session, const char *language,
                         struct span settings, struct error *err)
{
    AUTO_BUF struct buf job = session_client_begin(session, "session.open", NULL);
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    json_put_text(&job, "language", language);
    job_add_fields(&job, settings);
    return session_client_call(session, &job, &result, err);
}

bool session_client_close(const struct session_client *session, struct error *err)
{
    AUTO_BUF struct buf job = session_client_begin(session, "session.close", NULL);
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    return session_client_call(session, &job, &result, err);
}

size_t session_client_piece_bytes(const struct config *config)
{
    return MIN(config_max_message(config) / 4, 4 * MIB);
}

bool session_client_write(const struct session_client *session, const struct file_piece *piece,
                          struct span content, struct error *err)
{
    AUTO_BUF struct buf job = session_client_begin_files(session, "session.write");
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    json_open_array(&job, "files");
    json_open_object(&job, NULL);
    session_client_put_name(&job, "path", piece->path);
    json_put_base64(&job, "content_base64", content);
    json_put_bool(&job, "executable", piece->executable);
    if (piece->offset)
        json_put_int(&job, "offset", (int64_t)piece->offset);
    json_close_object(&job);
    json_close_array(&job);
    return session_client_call(session, &job, &result, err);
}

/* A piece comes as a blob if the workers' messages are smaller than this client's. */
static bool read_from_blob(const struct session_client *session, const struct file_view *file,
                           struct buf *content, struct error *err)
{
    AUTO_FD int fd = temporary_file_open();
    content->max = file->size;
    if (fd >= 0 && !blob_client_get(job_sender_blobs(session->sender), file->blob, fd, err)) {
        err->code = ERR_SYSTEM; /* The session is still there. */
        return false;
    }
    if (fd < 0 || lseek(fd, 0, SEEK_SET) != 0 || !buf_fill(content, fd))
        return error_set(err, ERR_SYSTEM, "cannot keep %s in %s: %m", file->path,
                         temporary_folder());
    return true;
}

bool session_client_read(const struct session_client *session, const struct file_piece *piece,
                         struct buf *content, uint64_t *size, struct error *err)
{
    AUTO_BUF struct buf job = session_client_begin_files(session, "session.read");
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    json_open_array(&job, "paths");
    session_client_put_name(&job, NULL, piece->path);
    json_close_array(&job);
    json_put_int(&job, "offset", (int64_t)piece->offset);
    json_put_int(&job, "length", (int64_t)piece->length);
    if (!session_client_call(session, &job, &result, err))
        return false;

    struct json_members files = {.rest = result.view.files_json};
    struct file_view file = {0};
    if (json_next(&files))
        file = file_view_decode(files.value, &result.arena);
    buf_free(content);
    *size = file.size;
    if (file.blob)
        return read_from_blob(session, &file, content, err);
    if (!file_view_read(&file, content))
        return error_set(err, ERR_SYSTEM,
                         "%s did not fit in a result; give queue.max_message_mb the value that the "
                         "workers have",
                         piece->path);
    return true;
}
