#include "blob/blob_request.h"

#include <inttypes.h>
#include <string.h>

#include "blob/quota.h"
#include "blob/snapshots.h"
#include "common/json_write.h"
#include "common/log.h"
#include "job/field_reader.h"
#include "job/job.h"

#define MAX_GET_BYTES (4 * MIB)

static const struct blob_failure failures[] = {
    {ERR_INVALID, STATUS_INVALID, 400, "invalid_request", NULL},
    {ERR_NOT_FOUND, STATUS_INVALID, 404, "blob_not_found", NULL},
    {ERR_TOO_LARGE, STATUS_INVALID, 413, "too_large", NULL},
    {ERR_OVER_QUOTA, STATUS_REJECTED, 413, "quota_exceeded", NULL},
    {ERR_UNAVAILABLE, STATUS_SYSTEM_ERROR, 503, "store_unavailable",
     "the store of blobs is away, and the server's log says why; try again shortly"},
    {ERR_SYSTEM, STATUS_SYSTEM_ERROR, 503, "store_failed",
     "the store of blobs has failed, and the server's log says why; tell the operator"},
};

static const struct blob_failure unknown_snapshot = {.status = STATUS_INVALID,
                                                     .code = "snapshot_not_found"};

const struct blob_failure *blob_failure_of(enum error_code error)
{
    const struct blob_failure *failure = failures;
    while (failure->error != error && failure->error != ERR_SYSTEM)
        failure++;
    return failure;
}

enum error_code blob_failure_parse(const char *code)
{
    if (code && strcmp(code, unknown_snapshot.code) == 0)
        return ERR_NOT_FOUND;
    for (size_t i = 0; code && i < ARRAY_LEN(failures); i++)
        if (strcmp(failures[i].code, code) == 0)
            return failures[i].error;
    return ERR_INVALID;
}

enum field {
    OP,
    ID,
    TENANT,
    CONTEXT,
    BLOB,
    BLOBS,
    SIZE,
    OFFSET,
    LENGTH,
    CONTENT,
    SNAPSHOT,
    AFTER,
    FIELD_COUNT
};
static const char *const field_names[FIELD_COUNT] = {
    "op",   "id",     "tenant", "context",        "blob",     "blobs",
    "size", "offset", "length", "content_base64", "snapshot", "after"};

struct blob_request {
    struct blob_store *store;
    const struct config *config;
    struct field_reader in;
    struct span values[FIELD_COUNT];
    const char *id, *tenant;
    struct buf *answer; /* An open object. */
};

static bool read_hash(const struct blob_request *request, struct span value,
                      char hash[SHA256_HEX_SIZE])
{
    return blob_hash_parse(json_string(value, request->in.arena), hash, request->in.err);
}

static bool read_blob(const struct blob_request *request, char hash[SHA256_HEX_SIZE])
{
    if (!read_hash(request, request->values[BLOB], hash))
        return error_wrap(request->in.err, "blob");
    return true;
}

static bool read_number(const struct blob_request *request, enum field field, uint64_t *number)
{
    if (!field_whole_number(&request->in, request->values[field], 0, MAX_FILE_OFFSET, number))
        return error_wrap(request->in.err, "%s", field_names[field]);
    return true;
}

/* A blob that comes in one message needs neither its hash nor its size. */
static bool read_piece(const struct blob_request *request, char hash[SHA256_HEX_SIZE],
                       struct blob_piece *piece)
{
    const struct span *values = request->values;
    struct error *err = request->in.err;
    if (!values[CONTENT].data)
        return error_set(err, ERR_INVALID, "content_base64: is required: the bytes to store");
    if (!field_base64(&request->in, values[CONTENT], &piece->bytes))
        return error_wrap(err, "content_base64");
    piece->size = piece->bytes.len;
    if (!read_number(request, SIZE, &piece->size) || !read_number(request, OFFSET, &piece->offset))
        return false;
    if (piece->offset + piece->bytes.len > piece->size)
        return error_set(err, ERR_INVALID,
                         "size: must be that of the whole blob, so at least %" PRIu64,
                         piece->offset + piece->bytes.len);
    if (values[BLOB].data || piece->bytes.len < piece->size)
        return read_blob(request, hash);
    sha256_hex(piece->bytes, hash);
    return true;
}

static bool answer_put(const struct blob_request *request)
{
    char hash[SHA256_HEX_SIZE];
    struct blob_piece piece = {.tenant = request->tenant, .hash = hash};
    struct blob_progress progress = {0};
    if (!read_piece(request, hash, &piece) ||
        !blob_store_put_piece(request->store, &piece, &progress, request->in.err))
        return false;
    json_put_text(request->answer, "blob", hash);
    json_put_int(request->answer, "size", (int64_t)piece.size);
    json_put_int(request->answer, "received", (int64_t)progress.received);
    json_put_bool(request->answer, "stored", progress.stored);
    return true;
}

static bool answer_get(const struct blob_request *request)
{
    struct error *err = request->in.err;
    struct blob_info blob = {0};
    struct blob_range range = {.tenant = request->tenant, .hash = blob.hash};
    uint64_t length = BLOB_PIECE_BYTES;
    if (!read_blob(request, blob.hash) || !read_number(request, OFFSET, &range.offset) ||
        !read_number(request, LENGTH, &length) ||
        !blob_store_stat(request->store, request->tenant, &blob, 1, err))
        return false;
    if (!blob.found)
        return blob_refuse_unknown(blob.hash, err);
    size_t most = MIN(MAX_GET_BYTES, config_max_message(request->config) / 2);
    range.length = MIN(MIN(length, most), blob.size - MIN(range.offset, blob.size));
    AUTO_BUF struct buf bytes = {.max = range.length};
    if (range.length && !blob_store_read(request->store, &range, &bytes, err))
        return false;
    json_put_text(request->answer, "blob", blob.hash);
    json_put_int(request->answer, "size", (int64_t)blob.size);
    json_put_int(request->answer, "offset", (int64_t)range.offset);
    json_put_base64(request->answer, "content_base64", buf_span(&bytes));
    return true;
}

static bool answer_missing(const struct blob_request *request)
{
    struct error *err = request->in.err;
    struct json_members item = {.rest = request->values[BLOBS]};
    size_t count = 0;
    if (!item.rest.data)
        return error_set(err, ERR_INVALID, "blobs: is required: the hashes to look for");
    if (!field_count(&request->in, item.rest, JSON_ARRAY, MAX_BLOBS_ASKED, &count))
        return error_wrap(err, "blobs");
    struct blob_info *blobs = arena_alloc(request->in.arena, count * sizeof *blobs);
    for (size_t i = 0; json_next(&item); i++)
        if (!read_hash(request, item.value, blobs[i].hash))
            return error_wrap(err, "blobs: entry %zu", i + 1);
    if (!blob_store_renew(request->store, request->tenant, blobs, count, err))
        return false;
    json_open_array(request->answer, "missing");
    for (size_t i = 0; i < count; i++)
        if (!blobs[i].found)
            json_put_text(request->answer, NULL, blobs[i].hash);
    json_close_array(request->answer);
    return true;
}

static bool answer_list(const struct blob_request *request)
{
    return blob_store_list(request->store, request->tenant, request->answer, request->in.err);
}

static bool answer_remove(const struct blob_request *request)
{
    char hash[SHA256_HEX_SIZE];
    if (!read_blob(request, hash) ||
        !blob_store_remove(request->store, request->tenant, hash, request->in.err))
        return false;
    json_put_text(request->answer, "blob", hash);
    return true;
}

static bool answer_list_snapshots(const struct blob_request *request)
{
    const char *after = NULL;
    if (!field_name(&request->in, request->values[AFTER], &after))
        return error_wrap(request->in.err, "after");
    return snapshots_list(request->store, request->tenant, after, request->answer, request->in.err);
}

static bool answer_delete_snapshot(const struct blob_request *request)
{
    const char *name = NULL;
    if (!field_name(&request->in, request->values[SNAPSHOT], &name))
        return error_wrap(request->in.err, "snapshot");
    if (!name)
        return error_set(request->in.err, ERR_INVALID, "snapshot: is required: its name");
    if (!snapshots_delete(request->store, request->tenant, name, request->in.err))
        return false;
    json_put_text(request->answer, "snapshot", name);
    return true;
}

static const struct blob_operation {
    const char *name;
    unsigned fields; /* Besides those before BLOB, which each may have. */
    bool (*answer)(const struct blob_request *request);
} operations[] = {
    {"blob.put", 1 << BLOB | 1 << SIZE | 1 << OFFSET | 1 << CONTENT, answer_put},
    {"blob.get", 1 << BLOB | 1 << OFFSET | 1 << LENGTH, answer_get},
    {"blob.missing", 1 << BLOBS, answer_missing},
    {"blob.list", 0, answer_list},
    {"blob.remove", 1 << BLOB, answer_remove},
    {"snapshot.list", 1 << AFTER, answer_list_snapshots},
    {"snapshot.delete", 1 << SNAPSHOT, answer_delete_snapshot},
};

bool blob_request_is_one(struct span object)
{
    AUTO_ARENA struct arena arena = {0};
    const char *op = json_string(json_get(object, "op"), &arena).data ?: "";
    return starts_with(op, "blob.") || starts_with(op, "snapshot.");
}

static const struct blob_operation *find_operation(const struct blob_request *request,
                                                   struct span object)
{
    struct span name = json_string(json_get(object, "op"), request->in.arena);
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        if (span_is(name, operations[i].name))
            return &operations[i];
    error_format(request->in.err, ERR_INVALID,
                 "op: must be blob.put, blob.get, blob.missing, blob.list, blob.remove, "
                 "snapshot.list or snapshot.delete; session.snapshot takes a snapshot");
    return NULL;
}

static bool read_fields(struct blob_request *request, struct span object,
                        const struct blob_operation *operation)
{
    const struct field_reader *in = &request->in;
    if (!field_split_object(in, object, field_names, request->values, FIELD_COUNT))
        return false;
    if (!field_name(in, request->values[ID], &request->id))
        return error_wrap(in->err, "id");
    if (!field_name(in, request->values[TENANT], &request->tenant))
        return error_wrap(in->err, "tenant");
    for (enum field field = BLOB; field < FIELD_COUNT; field++)
        if (request->values[field].data && !(operation->fields & 1U << field))
            return error_set(in->err, ERR_INVALID, "%s: does not belong to %s; leave it out",
                             field_names[field], operation->name);
    return true;
}

/* NULL on failure. */
static const struct blob_operation *decode(struct blob_request *request, struct span message,
                                           uint64_t size)
{
    struct span object = {0};
    if (size > message.len) {
        error_format(request->in.err, ERR_TOO_LARGE,
                     "the message has %" PRIu64 " bytes, and the most is %u MiB; send the blob in "
                     "smaller pieces",
                     size, request->config->queue.max_message_mb);
        return NULL;
    }
    if (!json_check(message, &object, request->in.err))
        return NULL;
    const struct blob_operation *operation = find_operation(request, object);
    return operation && read_fields(request, object, operation) ? operation : NULL;
}

static void put_failure(struct buf *answer, const struct blob_failure *failure,
                        const struct error *err)
{
    if (failure->message)
        log_warn("%s", err->message);
    json_put_text(answer, "status", status_name(failure->status));
    json_open_object(answer, "error");
    json_put_text(answer, "code", failure->code);
    json_put_text(answer, "message", failure->message ?: err->message);
    json_close_object(answer);
}

struct buf blob_request_answer(struct blob_store *store, struct span message,
                               const struct blob_request_origin *origin)
{
    static const struct blob_failure wrong_tenant = {.status = STATUS_REJECTED,
                                                     .code = "tenant_not_permitted"};
    const struct config *config = origin->config;
    AUTO_ARENA struct arena arena = {0};
    struct error err = {0};
    struct buf answer = {.max = config_max_message(config)};
    struct blob_request request = {
        .store = store, .config = config, .in = {.arena = &arena, .err = &err}, .answer = &answer};
    const struct blob_operation *operation = decode(&request, message, origin->size);
    json_open_object(&answer, NULL);
    if (request.id)
        json_put_text(&answer, "id", request.id);
    if (operation && !access_verify_tenant(&config->access, origin->sender, request.tenant,
                                           &request.tenant, &err))
        put_failure(&answer, &wrong_tenant, &err);
    else if (!operation || !operation->answer(&request))
        put_failure(&answer,
                    err.code == ERR_NOT_FOUND && request.values[SNAPSHOT].data
                        ? &unknown_snapshot
                        : blob_failure_of(err.code),
                    &err);
    else
        json_put_text(&answer, "status", status_name(STATUS_OK));
    json_close_object(&answer);
    return answer;
}
