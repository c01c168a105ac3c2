#include "daemon/dropped_messages.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"

enum { LOG_INTERVAL_MS = 1000 };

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

void dropped_messages_note(struct dropped_messages *dropped, enum drop_kind kind, const char *cause)
{
    uint64_t count = ++dropped->counts[kind];
    if (kind == DROP_DEAD_JOB) {
        log_warn("dropped %s: %s", kinds[kind].what, cause);
    } else if (kind == DROP_REPLY || kind == DROP_RESULT) {
        log_warn("dropped %s: %s; send the id again to fetch the result", kinds[kind].what, cause);
    } else if (clock_ms() >= dropped->quiet_until_ms[kind]) {
        dropped->quiet_until_ms[kind] = clock_ms() + LOG_INTERVAL_MS;
        log_warn("dropped %s (%" PRIu64 " so far): %s", kinds[kind].what, count, cause);
    }
}

void dropped_messages_put_metrics(const struct dropped_messages *dropped, struct buf *out)
{
    metrics_describe(out, "sandq_dropped_total", "counter", "Messages given up on, by kind.");
    for (enum drop_kind kind = DROP_REPLY; kind < DROP_COUNT; kind++)
        metrics_put(out, "sandq_dropped_total", kinds[kind].labels, (double)dropped->counts[kind]);
}
