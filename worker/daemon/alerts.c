#include "daemon/alerts.h"

#include "daemon/outbox.h"
#include "daemon/webhook.h"

void alerts_raise(struct worker *worker, const char *routing_key, struct span body)
{
    outbox_post_alert(worker->outbox, routing_key, body);
    if (worker->webhook)
        webhook_post(worker->webhook, body);
}
