#include "pipeline/local.h"

#include "common/clock.h"
#include "common/thread.h"

enum { WAIT_MS = 100 };

bool local_open(struct pipeline *pipeline, const struct config *config, struct error *err)
{
    *pipeline = (struct pipeline){0};
    return runner_open(&pipeline->runner, config, (struct owner){"local", "local"}, false, err);
}

void local_close(struct pipeline *pipeline)
{
    runner_close(&pipeline->runner);
}

bool local_run(struct pipeline *pipeline, struct span job, int cancel_fd, struct buf *result,
               struct error *err)
{
    __attribute__((cleanup(ticket_free))) struct ticket ticket = {
        .message = job,
        .message_size = job.len,
        .deadline_ms =
            clock_ms() + (int64_t)pipeline->runner.config->worker.delivery_timeout_s * 1000,
        .cancel_fd = cancel_fd,
    };
    for (;;) {
        enum verdict verdict = pipeline_advance(pipeline, &ticket, err);
        if (verdict == VERDICT_ANSWERED)
            return buf_add_span(result, buf_span(&ticket.reply)) ||
                   error_set(err, ERR_SYSTEM, "the result is too large");
        if (verdict == VERDICT_NO_ENGINE)
            return false;
        if (verdict == VERDICT_WAIT && fd_wait_readable(cancel_fd, WAIT_MS))
            return error_set(err, ERR_SYSTEM, "cancelled while the image was being pulled");
    }
}
