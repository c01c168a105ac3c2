#include "daemon/moved_job.h"

#include <stdlib.h>
#include <string.h>

#include "common/log.h"

/* So that a worker whose clock is far off cannot ruin the figures. */
#define LONGEST_WAIT_MS (INT64_C(30) * 24 * 3600 * 1000)

/* The time that it spent in the jobs queue is unknown, so its expiration counts from its arrival.
 */
static int64_t find_expiry(const struct broker_message *message, int64_t first_seen_wall_ms)
{
    if (!*message->other.expiration)
        return 0;
    if (message->moved.expires_wall_ms)
        return message->moved.expires_wall_ms;
    int64_t expiration_ms = strtoll(message->other.expiration, NULL, 10);
    return first_seen_wall_ms + MAX(0, MIN(expiration_ms, (int64_t)UINT32_MAX));
}

struct move_record moved_job_record(const struct inbox_item *item, int64_t now_ms,
                                    int64_t now_wall_ms)
{
    struct move_record record = {
        .present = true,
        .redeliveries = item->delivery.redeliveries,
        .first_seen_wall_ms = now_wall_ms - (now_ms - item->first_seen_ms),
    };
    record.expires_wall_ms = find_expiry(&item->message, record.first_seen_wall_ms);
    text_format(record.sender, sizeof record.sender, "%s", item->delivery.sender);
    return record;
}

void moved_job_adopt(struct inbox_item *item, const struct access_config *access,
                     const char *own_user, int64_t now_wall_ms)
{
    const char *mover = item->message.user_id;
    struct move_record *record = &item->message.moved;
    if (access->require_user_id && strcmp(mover, own_user) != 0 && !access_trusts(access, mover)) {
        log_warn("the broker user \"%s\" moved a job for another; if that is a worker, add it to "
                 "access.trusted_senders",
                 mover);
        item->delivery.sender = ""; /* Or the job would act for a tenant of the mover's name. */
        *record = (struct move_record){0};
        return;
    }
    item->delivery.sender = record->sender;
    /* One that an operator has sent again from the dead queue starts afresh. */
    if (!item->fetched) {
        record->expires_wall_ms = 0;
        return;
    }
    item->delivery.redeliveries += record->redeliveries;
    if (record->first_seen_wall_ms)
        item->first_seen_ms -=
            MAX(0, MIN(now_wall_ms - record->first_seen_wall_ms, LONGEST_WAIT_MS));
}
