/* /v1/runs/{run}/blobs/{blob} gives a blob that a run names, even if the tenant has removed it. */
#include "gateway/api/sandq/audit_call.h"
#include "gateway/api/sandq/handlers.h"
#include "gateway/blob_download.h"
#include "job/content.h"

#define UNKNOWN_BLOB "the tenant has no such run with that blob; a run's `blobs` lists its own"

struct run_blob {
    int64_t run;
    struct blob_info blob;
};

static bool find(struct audit_call *call, struct error *err)
{
    struct run_blob *wanted = call->context;
    int64_t size = 0;
    if (!record_find_blob(call->db, call->tenant, wanted->run, wanted->blob.hash, &size, err))
        return false;
    if (size < 0)
        return audit_call_refuse(call, 404, "blob_not_found", UNKNOWN_BLOB);
    wanted->blob.found = true;
    wanted->blob.size = (uint64_t)size;
    return true;
}

static void answer_with_content(struct request *request, struct audit_call *call)
{
    const struct run_blob *wanted = call->context;
    struct blob_transfer *transfer =
        blob_transfer_begin(request->services->blob_transfers, request);
    if (!transfer)
        return;
    transfer->blob = wanted->blob;
    blob_download_raw(transfer);
    if (request->status != 200)
        return;
    request_add_header(request, "X-Content-Type-Options", "nosniff");
    request_add_header(
        request, "Content-Disposition",
        arena_printf(&request->arena, "attachment; filename=\"%s\"", wanted->blob.hash));
}

void serve_get_run_blob(struct request *request, const struct gateway_services *services)
{
    (void)services;
    struct run_blob wanted = {.run = audit_run_in_path(request)};
    if (!wanted.run)
        return;
    if (!blob_hash_parse(span_of(request->second_path_id), wanted.blob.hash, &(struct error){0})) {
        request_fail(request, NULL, 404, "blob_not_found", UNKNOWN_BLOB);
        return;
    }
    struct audit_call *call = audit_call_create(request, sizeof wanted);
    *(struct run_blob *)call->context = wanted;
    call->read = find;
    call->done = answer_with_content;
    audit_call_start(call);
}
