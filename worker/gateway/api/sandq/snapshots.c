/* /v1/snapshots lists and deletes the snapshots of the key's tenant. */
#include <string.h>

#include "blob/snapshots.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "gateway/api/reserved_names.h"
#include "gateway/api/sandq/handlers.h"
#include "gateway/api/sandq/job_guard.h"
#include "gateway/blob_transfers.h"
#include "job/job.h"

static bool is_name(const char *text)
{
    return strlen(text) <= MAX_ID_BYTES && utf8_is_text(span_of(text));
}

/* A step may not touch the request, so the name travels in the piece, which the answer replaces. */
static void run_with_name(struct request *request, const struct gateway_services *services,
                          const char *name, struct transfer_step step)
{
    struct blob_transfer *transfer = blob_transfer_begin(services->blob_transfers, request);
    if (!transfer)
        return;
    transfer->piece.max = MAX_ID_BYTES;
    buf_add_text(&transfer->piece, name);
    blob_transfer_run(transfer, step);
}

static bool list_page(struct blob_transfer *transfer, struct error *err)
{
    AUTO_BUF struct buf after = transfer->piece;
    transfer->piece = (struct buf){.max = SNAPSHOT_PAGE_BYTES};
    json_open_object(&transfer->piece, NULL);
    bool ok =
        snapshots_list(transfer->store, transfer->tenant, buf_text(&after), &transfer->piece, err);
    json_close_object(&transfer->piece);
    return ok;
}

static void answer_with_page(struct blob_transfer *transfer)
{
    request_answer_json(transfer->request, 200, transfer->piece);
    transfer->piece = (struct buf){0};
}

void serve_list_snapshots(struct request *request, const struct gateway_services *services)
{
    const char *after = request_query(request, "after") ?: "";
    if (is_name(after))
        run_with_name(request, services, after,
                      (struct transfer_step){.run = list_page, .done = answer_with_page});
    else
        request_fail(request, NULL, 400, "invalid_request",
                     "after: must be the `next` of the page before");
}

static bool delete_one(struct blob_transfer *transfer, struct error *err)
{
    transfer->blob.found =
        snapshots_delete(transfer->store, transfer->tenant, buf_text(&transfer->piece), err);
    return transfer->blob.found || err->code == ERR_NOT_FOUND;
}

static void refuse_unknown(struct request *request)
{
    request_fail(request, NULL, 404, "snapshot_not_found",
                 "the tenant has no such snapshot; GET /v1/snapshots lists those that it has");
}

static void answer_with_name(struct blob_transfer *transfer)
{
    if (!transfer->blob.found) {
        refuse_unknown(transfer->request);
        return;
    }
    struct buf out = {.max = 4 * KIB};
    json_open_object(&out, NULL);
    json_put_span(&out, "snapshot", buf_span(&transfer->piece));
    json_close_object(&out);
    request_answer_json(transfer->request, 200, out);
}

void serve_delete_snapshot(struct request *request, const struct gateway_services *services)
{
    if (is_reserved_name(request->path_id))
        job_guard_refuse(request, "snapshot");
    else if (is_name(request->path_id))
        run_with_name(request, services, request->path_id,
                      (struct transfer_step){.run = delete_one, .done = answer_with_name});
    else
        refuse_unknown(request);
}
