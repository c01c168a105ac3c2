/* POSTs alerts to alerts.webhook, in order, from a thread of its own. */
#pragma once

#include "config/config.h"
#include "daemon/dropped_messages.h"

struct webhook;

/* Borrows both. Fails if the address is not an HTTP or HTTPS URL. */
MUST_CHECK struct webhook *webhook_start(const struct alerts_config *config,
                                         struct dropped_messages *dropped, struct error *err);
/* From any thread. Copies the body and never waits: if too many are queued, it is dropped. */
void webhook_post(struct webhook *webhook, struct span body);
/* Gives what is queued about two seconds to leave. Accepts NULL. */
void webhook_stop(struct webhook *webhook);
