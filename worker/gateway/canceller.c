#include "gateway/canceller.h"

#include <stdlib.h>

#include "client/cancel.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "gateway/thread_queue.h"
#include "job/job.h"

enum { BATCH_SIZE = 256, MAX_BACKLOG = 65536, STOP_TIMEOUT_S = 15 };
enum { RETRY_EVERY_MS = 1000, RETRY_FOR_MS = 1800000 };

struct unwanted_job {
    struct queue_item item;
    const char *tenant;
    char id[MAX_ID_BYTES + 1];
    int64_t added_ms;
};

struct canceller {
    const struct config *config;
    struct thread_queue added, failed;
    _Atomic size_t backlog;
    pthread_t thread;
};

struct cancel_batch {
    struct unwanted_job *jobs[BATCH_SIZE];
    struct cancellation cancellations[BATCH_SIZE];
    size_t count;
};

static bool take_batch(struct thread_queue *queue, struct cancel_batch *batch)
{
    for (batch->count = 0; batch->count < BATCH_SIZE; batch->count++) {
        struct unwanted_job *job = (struct unwanted_job *)thread_queue_take(queue);
        if (!job)
            break;
        batch->jobs[batch->count] = job;
        batch->cancellations[batch->count] =
            (struct cancellation){.request = {.tenant = job->tenant, .id = job->id}};
    }
    return batch->count > 0;
}

/* Frees the jobs, or keeps them for another try. */
static void end_batch(struct canceller *canceller, const struct cancel_batch *batch, bool try_again)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct unwanted_job *job = batch->jobs[i];
        if (try_again && clock_ms() - job->added_ms < RETRY_FOR_MS) {
            thread_queue_post(&canceller->failed, &job->item);
        } else {
            queue_item_free(&job->item);
            canceller->backlog--;
        }
    }
}

/* A worker stores the cancellations that are announced, so while one runs, this works even for a
 * gateway that has no database. */
static void cancel_new_batch(struct canceller *canceller, struct cancel_batch *batch)
{
    const struct config *config = canceller->config;
    struct error err = {0};
    bool failed = false;
    if (is_set(config->database.url))
        failed = !cancel_record(config, batch->cancellations, batch->count, &err);
    if (failed)
        log_warn("cannot note that %zu jobs are cancelled: %s", batch->count, err.message);
    for (size_t i = 0; i < batch->count; i++)
        if (batch->cancellations[i].state == CANCEL_FAILED)
            batch->cancellations[i].state = CANCEL_NOT_STARTED;
    cancel_broadcast(config, batch->cancellations, batch->count);
    end_batch(canceller, batch, failed);
}

/* Returns whether the next batch may follow at once. */
static bool retry_batch(struct canceller *canceller, struct cancel_batch *batch)
{
    struct error ignored = {0};
    if (!take_batch(&canceller->failed, batch))
        return false;
    bool stored = cancel_record(canceller->config, batch->cancellations, batch->count, &ignored);
    end_batch(canceller, batch, !stored);
    return stored;
}

static void *run(void *argument)
{
    struct canceller *canceller = argument;
    struct cancel_batch batch;
    for (;;) {
        bool closed = canceller->added.closed;
        if (take_batch(&canceller->added, &batch))
            cancel_new_batch(canceller, &batch);
        else if (retry_batch(canceller, &batch))
            continue;
        else if (closed)
            return NULL;
        else
            fd_wait_readable(canceller->added.wakeup, RETRY_EVERY_MS);
    }
}

struct canceller *canceller_start(const struct config *config)
{
    struct canceller *canceller = must_alloc(sizeof *canceller);
    canceller->config = config;
    thread_queue_init(&canceller->added);
    thread_queue_init(&canceller->failed);
    canceller->thread = thread_start("canceller", run, canceller);
    return canceller;
}

void canceller_stop(struct canceller *canceller)
{
    if (!canceller)
        return;
    thread_queue_close(&canceller->added);
    bool ended = thread_join_within(canceller->thread, STOP_TIMEOUT_S);
    if (canceller->backlog)
        log_warn("%zu jobs whose clients have left may still run", (size_t)canceller->backlog);
    if (!ended)
        return;
    thread_queue_destroy(&canceller->added);
    thread_queue_destroy(&canceller->failed);
    free(canceller);
}

void canceller_add(struct canceller *canceller, const char *tenant, const char *id)
{
    if (canceller->backlog >= MAX_BACKLOG) {
        log_warn("the job %s may still run: %d others wait to be cancelled", id, MAX_BACKLOG);
        return;
    }
    struct unwanted_job *job = must_alloc(sizeof *job);
    *job = (struct unwanted_job){.tenant = tenant, .added_ms = clock_ms()};
    text_format(job->id, sizeof job->id, "%s", id);
    canceller->backlog++;
    thread_queue_post(&canceller->added, &job->item);
}
