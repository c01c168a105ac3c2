#include "pipeline/local.h"

#include <poll.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "session/ownership.h"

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
    return services_open(&pipeline->services, config, owner, db, err);
}

void local_close(struct pipeline *pipeline)
{
    services_close(&pipeline->services);
}

bool local_run(struct pipeline *pipeline, struct span job, int cancel_fd, struct buf *result,
               struct error *err)
{
    return local_stream(pipeline, job, cancel_fd, (struct output_sink){0}, NULL, result, err);
}

/* No worker looks after what a command leaves on the engine. */
static void prune_after_install(const struct pipeline *pipeline, const struct delivery *delivery)
{
    struct error err = {0};
    if (delivery->packages.waited &&
        !cache_entries_prune(&pipeline->services.host, false, &(struct prune_totals){0}, &err))
        log_warn("cannot prune the cache of packages: %s", err.message);
}

static void sleep_as_asked(const struct delivery *delivery)
{
    struct pollfd watched[] = {
        {.fd = delivery->cancel_fd, .events = POLLIN},
        {.fd = delivery->sleep.has_fd ? delivery->sleep.fd : -1, .events = POLLIN},
    };
    poll(watched, ARRAY_LEN(watched), clock_left_ms(delivery->sleep.until_ms));
}

bool local_stream(struct pipeline *pipeline, struct span job, int cancel_fd,
                  struct output_sink sink, struct input_router *input_router, struct buf *result,
                  struct error *err)
{
    session_registry_expire(pipeline->services.sessions);
    __attribute__((cleanup(delivery_free))) struct delivery delivery = {
        .message = job,
        .message_size = job.len,
        .deadline_ms =
            clock_ms() + (int64_t)pipeline->services.config->worker.delivery_timeout_s * 1000,
        .cancel_fd = cancel_fd,
        .sink = sink,
        .input_router = input_router,
    };
    for (;;) {
        enum next_action next = pipeline_advance(pipeline, &delivery, err);
        if (next == NEXT_REPLY) {
            prune_after_install(pipeline, &delivery);
            if (!buf_add_span(result, buf_span(&delivery.reply)))
                return error_set(err, ERR_SYSTEM, "the result is too large");
            return true;
        }
        if (next == NEXT_SLEEP)
            sleep_as_asked(&delivery);
        if (next == NEXT_AWAIT_ENGINE)
            return false;
        if (next == NEXT_WAIT && fd_wait_readable(cancel_fd, WAIT_MS) && !delivery.packages.waited)
            return error_set(err, ERR_SYSTEM,
                             "cancelled while the image was being pulled or built");
    }
}
