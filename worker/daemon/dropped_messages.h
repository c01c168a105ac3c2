/* Counts and logs the messages that a worker gives up on. Safe from any thread. */
#pragma once

#include "common/buf.h"

enum drop_kind {
    DROP_REPLY,
    DROP_RESULT,
    DROP_DEAD_JOB,
    DROP_OUTPUT,
    DROP_EXCHANGE_ALERT,
    DROP_WEBHOOK_ALERT,
    DROP_COUNT
};

struct dropped_messages {
    _Atomic uint64_t counts[DROP_COUNT];
    _Atomic int64_t quiet_until_ms[DROP_COUNT];
};

/* Logs each result and job, since its id is needed to get it back; of the other kinds, one a
 * second. DROP_REPLY is for a reply_to, and DROP_RESULT for the queue of results. */
void dropped_messages_note(struct dropped_messages *dropped, enum drop_kind kind,
                           const char *cause);
void dropped_messages_put_metrics(const struct dropped_messages *dropped, struct buf *out);
