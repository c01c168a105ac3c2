#include "gateway/blob_transfers.h"

#include <stdlib.h>

#include "blob/blob_request.h"
#include "common/log.h"
#include "gateway/db_threads.h"

/* What even a look-up counts as, which bounds their number. */
#define LEAST_BYTES (64 * KIB)

struct blob_transfers {
    const struct config *config;
    struct db_pool *db;
    struct blob_store *store;
    struct db_threads *threads;
    bool stopped;
    LIST_HEAD(, blob_transfer) all;
    size_t reserved_bytes;
};

struct blob_transfers *blob_transfers_start(const struct config *config)
{
    struct blob_transfers *transfers = must_alloc(sizeof *transfers);
    transfers->config = config;
    transfers->db = db_pool_create(&config->database);
    transfers->store = blob_store_create(config, transfers->db);
    transfers->threads = db_threads_start(config, config->database.connections);
    return transfers;
}

void blob_transfers_stop(struct blob_transfers *transfers)
{
    if (!transfers)
        return;
    transfers->stopped = true;
    db_threads_stop(transfers->threads);
}

void blob_transfers_free(struct blob_transfers *transfers)
{
    if (!transfers)
        return;
    blob_store_free(transfers->store);
    db_pool_free(transfers->db);
    free(transfers);
}

int blob_transfers_fd(const struct blob_transfers *transfers)
{
    return db_threads_fd(transfers->threads);
}

void blob_transfers_deliver(struct blob_transfers *transfers)
{
    db_threads_deliver(transfers->threads);
}

static bool is_tenants_only(const struct blob_transfer *transfer)
{
    const struct blob_transfer *other = NULL;
    LIST_FOREACH(other, &transfer->owner->all, link)
    if (other != transfer && span_is(span_of(other->tenant), transfer->tenant))
        return false;
    return true;
}

/* A tenant can always have one transfer, so that no other's slow clients can shut it out. */
bool blob_transfer_reserve(struct blob_transfer *transfer, size_t bytes)
{
    struct blob_transfers *transfers = transfer->owner;
    size_t most = transfers->config->gateway.max_transfers_mb * MIB;
    if (transfers->reserved_bytes + bytes > most && !is_tenants_only(transfer)) {
        request_fail(transfer->request, NULL, 429, "too_many_requests",
                     "as many blobs are on their way as gateway.max_transfers_mb allows; try again "
                     "shortly");
        return false;
    }
    transfer->reserved_bytes += bytes;
    transfers->reserved_bytes += bytes;
    return true;
}

struct blob_transfer *blob_transfer_begin(struct blob_transfers *transfers, struct request *request)
{
    if (!is_set(transfers->config->database.url)) {
        request_fail(request, NULL, 503, "database_unavailable",
                     "blobs need the database; have the operator give this gateway "
                     "SANDQ_DATABASE_URL");
        return NULL;
    }
    struct blob_transfer *transfer = must_alloc(sizeof *transfer);
    *transfer = (struct blob_transfer){
        .request = request,
        .store = transfers->store,
        .tenant = request->tenant,
        .owner = transfers,
    };
    LIST_INSERT_HEAD(&transfers->all, transfer, link);
    request->transfer = transfer;
    return blob_transfer_reserve(transfer, LEAST_BYTES) ? transfer : NULL;
}

void blob_transfer_fail(struct request *request, const struct error *err)
{
    const struct blob_failure *failure = blob_failure_of(err->code);
    if (failure->message || request->status)
        log_warn("%s", err->message);
    if (request->status)
        request_drop(request);
    else
        request_fail(request, NULL, failure->http_status, failure->code, "%s",
                     failure->message ?: err->message);
}

static void drop_upload(void *context)
{
    struct blob_transfer *transfer = context;
    blob_upload_free(transfer->upload);
    transfer->upload = NULL;
}

static void run_step(void *context)
{
    struct blob_transfer *transfer = context;
    struct error err = {0};
    if (transfer->step.run(transfer, &err))
        return;
    transfer->failure = err;
    drop_upload(transfer);
}

static void end_step(void *context, struct db_request *db_request)
{
    struct blob_transfer *transfer = context;
    if (!db_request->ok)
        transfer->failure = db_request->err;
    if (transfer->failure.code)
        blob_transfer_fail(transfer->request, &transfer->failure);
    else if (transfer->step.done)
        transfer->step.done(transfer);
    request_resume(transfer->request);
}

static void post(struct blob_transfer *transfer, enum db_request_kind kind,
                 void (*call)(void *context),
                 void (*done)(void *context, struct db_request *db_request))
{
    struct db_request *db_request = db_request_create(kind, transfer->tenant, "");
    db_request->call = call;
    db_request->done = done;
    db_request->context = transfer;
    db_threads_post(transfer->owner->threads, db_request);
}

void blob_transfer_run(struct blob_transfer *transfer, struct transfer_step step)
{
    transfer->step = step;
    if (transfer->owner->stopped)
        request_drop(transfer->request);
    else
        post(transfer, DB_CALL, run_step, end_step);
}

static void free_transfer(void *context, struct db_request *db_request __attribute__((unused)))
{
    struct blob_transfer *transfer = context;
    drop_upload(transfer);
    transfer->owner->reserved_bytes -= transfer->reserved_bytes;
    LIST_REMOVE(transfer, link);
    buf_free(&transfer->piece);
    free(transfer->download);
    free(transfer);
}

/* Dropping an upload may wait for the database. */
void blob_transfer_end(struct blob_transfer *transfer)
{
    if (transfer && transfer->upload && !transfer->owner->stopped)
        post(transfer, DB_CLEAN_UP, drop_upload, free_transfer);
    else if (transfer)
        free_transfer(transfer, NULL);
}
