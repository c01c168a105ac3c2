#include "pipeline/local.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

enum { WAIT_MS = 100 };

bool local_open(struct pipeline *pipeline, const struct config *config, struct error *err)
{
    return local_open_in(pipeline, config, LOCAL_DEPLOYMENT, NULL, err);
}

bool local_open_in(struct pipeline *pipeline, const struct config *config, const char *deployment,
                   struct db_pool *db, struct error *err)
{
    *pipeline = (struct pipeline){0};
    struct owner owner = {.deployment = deployment, .worker = NOT_A_WORKER};
    return runner_open(&pipeline->runner, config, owner, db, err);
}

void local_close(struct pipeline *pipeline)
{
    runner_close(&pipeline->runner);
}

bool local_run(struct pipeline *pipeline, struct span job, int cancel_fd, struct buf *result,
               struct error *err)
{
    return local_stream(pipeline, job, cancel_fd, (struct output_sink){0}, result, err);
}

/* No worker looks after what a command leaves on the engine. */
static void prune_after_install(const struct pipeline *pipeline, const struct ticket *ticket)
{
    struct error err = {0};
    if (ticket->waited_for_packages &&
        !receipts_prune(&pipeline->runner.engine, false, &(struct pruning){0}, &err))
        log_warn("cannot prune the cache of packages: %s", err.message);
}

bool local_stream(struct pipeline *pipeline, struct span job, int cancel_fd,
                  struct output_sink sink, struct buf *result, struct error *err)
{
    sessions_expire(pipeline->runner.sessions);
    __attribute__((cleanup(ticket_free))) struct ticket ticket = {
        .message = job,
        .message_size = job.len,
        .deadline_ms =
            clock_ms() + (int64_t)pipeline->runner.config->worker.delivery_timeout_s * 1000,
        .cancel_fd = cancel_fd,
        .sink = sink,
    };
    for (;;) {
        enum verdict verdict = pipeline_advance(pipeline, &ticket, err);
        if (verdict == VERDICT_ANSWERED) {
            prune_after_install(pipeline, &ticket);
            return buf_add_span(result, buf_span(&ticket.reply)) ||
                   error_set(err, ERR_SYSTEM, "the result is too large");
        }
        if (verdict == VERDICT_NO_ENGINE)
            return false;
        if (verdict == VERDICT_WAIT && fd_wait_readable(cancel_fd, WAIT_MS) &&
            !ticket.waited_for_packages)
            return error_set(err, ERR_SYSTEM, "cancelled while the image was being pulled");
    }
}
