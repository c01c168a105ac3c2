#include "session/files.h"

#include <string.h>

#include "common/percent.h"
#include "guest/file_errors.h"
#include "job/secret_mask.h"

enum { FILE_STEP_TIMEOUT_MS = 30000 };

static enum file_kind kind_of(const struct job_file *file)
{
    if (file->deletes)
        return FILE_DELETED;
    if (file->is_folder)
        return FILE_LISTED_FOLDER;
    if (file->link_target)
        return FILE_LISTED_LINK;
    return file->executable ? FILE_EXECUTABLE : FILE_PLAIN;
}

static void send_file(struct sandbox *call, const struct job_file *file, bool only_in_work)
{
    struct file_header header = {
        .kind = kind_of(file),
        .placed = file->has_offset,
        .offset = file->offset,
        .has_mode = file->has_mode,
        .mode = file->mode,
        .replaces = file->replaces,
        .only_in_work = only_in_work,
    };
    if (!file->link_target) {
        init_call_send_file(call, header, file->path, file->content);
        return;
    }
    AUTO_BUF struct buf both = {.max = FRAME_CHUNK};
    buf_printf(&both, "%s%c%s", file->path, '\0', file->link_target);
    sandbox_send(call, FRAME_FILE, SPAN_OF_STRUCT(header), buf_span(&both));
}

static void send_files(struct sandbox *call, const struct file_request *request)
{
    for (size_t i = 0; i < request->job->file_count; i++)
        send_file(call, &request->job->files[i], request->only_in_work);
}

static struct run_options options_for(const struct file_request *request)
{
    const struct job *job = request->job;
    return (struct run_options){.timeout_ms = FILE_STEP_TIMEOUT_MS,
                                .cancel_fd = -1,
                                .depth = job->recursive ? UINT64_MAX : job->depth,
                                .only_in_work = request->only_in_work};
}

bool session_write_files(struct session *session, const struct file_request *request,
                         struct execution *execution, struct error *err)
{
    session_lend_weight(session);
    send_files(session->box, request);
    return session_call_main(session, RUN_WRITES, (struct span){0}, options_for(request), execution,
                             err);
}

static void trim_to_range(struct output_file *file, uint64_t offset, uint64_t length)
{
    offset = MIN(offset, file->size);
    length = MIN(length, file->size - offset);
    if (file->content)
        file->content += offset;
    file->spool_offset += offset;
    file->rest += file->size - length;
    file->size = length;
}

/* It asks for a margin around the range, since the range's ends may fall inside a secret. */
static bool read_files(struct session *session, struct sandbox *call,
                       const struct file_request *request, struct span fields,
                       struct execution *execution, struct error *err)
{
    const struct job *job = request->job;
    uint64_t margin = mask_margin(session->secret_values);
    uint64_t before = MIN(margin, job->offset);
    struct run_options options = options_for(request);
    options.file_bytes = config_max_message(request->config);
    options.spool = spool_limits_for(job, request->config);
    options.offset = job->offset - before;
    options.length = before + job->length + margin;
    if (!session_call(session, call, RUN_READ, fields, options, execution, err))
        return false;
    for (struct output_file *file = execution->files; file; file = file->next)
        trim_to_range(file, before, job->length);
    return true;
}

/* Only now, since the mask knows secrets as they are. */
static void encode_paths(struct execution *execution)
{
    for (struct output_file *file = execution->files; file; file = file->next) {
        file->path = percent_encode_name(file->path, &execution->arena);
        if (file->target)
            file->target = percent_encode_name(file->target, &execution->arena);
    }
}

/* No secret is masked, or a client could write back the mask that it was shown. */
static bool hash_old_content(struct session *session, struct sandbox *call,
                             const struct file_request *request, char hash[SHA256_HEX_SIZE],
                             struct error *err)
{
    AUTO_EXECUTION struct execution read = execution_create(KIB);
    AUTO_BUF struct buf fields = {.max = FRAME_MAX_PAYLOAD / 2};
    frame_field_add(&fields, FIELD_ARGUMENT, request->job->files[0].path);
    struct run_options options = options_for(request);
    options.file_bytes = config_max_message(request->config);
    options.length = options.file_bytes;
    uint64_t flags = 0;
    if (!init_call_run(call, RUN_READ, buf_span(&fields), &options, &read, &flags, err)) {
        sandbox_fail_all(session->box, err);
        return false;
    }
    const struct output_file *file = read.files;
    if (file && !file->rest && (file->content || !file->size))
        sha256_hex((struct span){file->content ?: "", file->size}, hash);
    return true;
}

static void refuse_changed_file(const struct job_file *file, struct execution *execution)
{
    struct error why = {0};
    error_format(&why, ERR_INVALID, "cannot write %.300s: %s", file->path,
                 file_error_explain(FILE_HAS_CHANGED));
    capture_add(&execution->streams[STREAM_STDERR], span_of(why.message));
    execution->status = STATUS_INVALID;
    execution->exit_code = FILE_HAS_CHANGED;
}

bool session_run_file_step(struct session *session, struct sandbox *call,
                           const struct file_request *request, struct execution *execution,
                           struct error *err)
{
    static const enum run_kind kinds[OP_COUNT] = {
        [OP_WRITE] = RUN_WRITES,  [OP_LIST] = RUN_LIST, [OP_STAT] = RUN_STAT,
        [OP_REMOVE] = RUN_REMOVE, [OP_MOVE] = RUN_MOVE, [OP_MKDIR] = RUN_MAKE_FOLDER,
    };
    const struct job *job = request->job;
    AUTO_BUF struct buf fields = {.max = FRAME_MAX_PAYLOAD / 2};
    frame_field_add_all(&fields, FIELD_ARGUMENT, job->paths);
    session_lend_weight(session);
    char old_hash[SHA256_HEX_SIZE] = "";
    if (*job->if_sha256 && !hash_old_content(session, call, request, old_hash, err))
        return false;
    if (strcmp(old_hash, job->if_sha256) != 0) {
        refuse_changed_file(job->files, execution);
        return true;
    }
    send_files(call, request);
    bool ok = job->op == OP_READ
                  ? read_files(session, call, request, buf_span(&fields), execution, err)
                  : session_call(session, call, kinds[job->op], buf_span(&fields),
                                 options_for(request), execution, err);
    if (ok && job->percent_encoded)
        encode_paths(execution);
    return ok;
}
