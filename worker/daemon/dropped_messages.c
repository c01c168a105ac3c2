#include "daemon/dropped_messages.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"

enum { QUIET_MS = 1000 };

static const struct {
    const char *what, *labels;
} kinds[DROP_COUNT] = {
    [DROP_REPLY] = {"a reply", "kind=\"reply\""},
    [DROP_RESULT] = {"a result", "kind=\"result\""},
    [DROP_DEAD_JOB] = {"a job for the dead queue", "kind=\"dead_job\""},
    [DROP_OUTPUT] = {"live output", "kind=\"output\""},
    [DROP_EXCHANGE_ALERT] = {"an alert for the exchange", "kind=\"exchange_alert\""},
    [DROP_WEBHOOK_ALERT] = {"an alert for the webhook", "kind=\"webhook_alert\""},
};

void dropped_messages_note(struct dropped_messages *dropped, enum drop drop, const char *cause)
{
    uint64_t count = ++dropped->counts[drop];
    if (drop == DROP_DEAD_JOB) {
        log_warn("dropped %s: %s", kinds[drop].what, cause);
    } else if (drop == DROP_REPLY || drop == DROP_RESULT) {
        log_warn("dropped %s: %s; send the id again to fetch the result", kinds[drop].what, cause);
    } else if (clock_ms() >= dropped->quiet_until_ms[drop]) {
        dropped->quiet_until_ms[drop] = clock_ms() + QUIET_MS;
        log_warn("dropped %s (%" PRIu64 " so far): %s", kinds[drop].what, count, cause);
    }
}

void dropped_messages_put_metrics(const struct dropped_messages *dropped, struct buf *out)
{
    metrics_describe(out, "sandq_dropped_total", "counter", "Messages given up on, by kind.");
    for (enum drop drop = DROP_REPLY; drop < DROP_COUNT; drop++)
        metrics_put(out, "sandq_dropped_total", kinds[drop].labels, (double)dropped->counts[drop]);
}
