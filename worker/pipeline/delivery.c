#include "pipeline/delivery.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/thread.h"
#include "pipeline/restore.h"

void delivery_decode(struct delivery *delivery, const struct config *config)
{
    struct error *err = &delivery->decode_error;
    struct job_origin origin = {
        .fallback_id = delivery->message_id,
        .sender = delivery->sender,
        .tenant = delivery->vouched_tenant,
    };
    bool valid = job_decode_from(&delivery->job, delivery->message, &origin, config, err);
    delivery->decoded = true;
    delivery->reply.max = config_max_message(config);
    if (delivery->message_size > config_max_message(config))
        error_format(err, ERR_TOO_LARGE,
                     "the job has %" PRIu64
                     " bytes, and the most is %u MiB; send less, or have the "
                     "operator raise queue.max_message_mb",
                     delivery->message_size, config->queue.max_message_mb);
    else if (valid && delivery->replies_to_own_queue)
        error_format(err, ERR_INVALID,
                     "reply_to names one of sandq's own queues; name your own, or leave it out");
}

bool delivery_has_senders_id(const struct delivery *delivery)
{
    if (delivery->message_id && strcmp(delivery->message_id, delivery->job.id) == 0)
        return true;
    struct span object = {0};
    struct error ignored = {0};
    return json_check(delivery->message, &object, &ignored) &&
           json_type_of(json_get(object, "id")) != JSON_NULL;
}

bool delivery_is_cancelled(const struct delivery *delivery)
{
    return fd_wait_readable(delivery->cancel_fd, 0);
}

bool delivery_is_overdue(const struct delivery *delivery)
{
    return clock_left_ms(delivery->deadline_ms) == 0;
}

void delivery_release_blobs(struct delivery *delivery)
{
    struct job_blobs *blobs = &delivery->blobs;
    blob_lease_end(blobs->lease);
    free(blobs->list);
    *blobs = (struct job_blobs){.waited = blobs->waited};
}

void delivery_end_sleep(struct delivery *delivery)
{
    if (delivery->sleep.has_fd)
        fd_release(&delivery->sleep.fd);
    delivery->sleep.has_fd = false;
}

void delivery_free(struct delivery *delivery)
{
    delivery_end_sleep(delivery);
    delivery_release_blobs(delivery);
    job_free(&delivery->job);
    restore_free(delivery->restore);
    job_packages_free(&delivery->packages);
    findings_free(&delivery->inspection.findings);
    findings_free(&delivery->checker_inspection.findings);
    buf_free(&delivery->reply);
    buf_free(&delivery->alert);
}
