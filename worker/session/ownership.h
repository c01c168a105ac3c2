/* Whether a session of the registry may go on: its time is not up, its container lives, and the
 * database still gives it as this worker's. */
#pragma once

#include "session/registry.h"

/* For one that is acquired: ends it, and sets *session to NULL, if it should not take another step.
 * Fails if the database is away. */
MUST_CHECK bool session_registry_confirm(struct session_registry *registry,
                                         struct session **session, struct error *err);

/* Shares one that another step has. Sets *session to NULL if it is still opening, or is ending.
 * Fails if the database is away. */
MUST_CHECK bool session_registry_share(struct session_registry *registry, struct session_key key,
                                       struct session **session, struct error *err);

/* Tells other workers how many sessions this one can hold. */
MUST_CHECK bool session_registry_publish_capacity(struct session_registry *registry,
                                                  struct error *err);

/* Ends those that have expired, or whose container has died. */
void session_registry_expire(struct session_registry *registry);
/* For one that the database gives as this worker's: unless it is here, it is lost or paused. */
MUST_CHECK bool session_registry_disown(struct session_registry *registry, struct session_key key,
                                        int64_t run, struct error *err);
/* Brings the registry and the database's session owners into line, after outages that either has
 * missed. */
MUST_CHECK bool session_registry_reconcile(struct session_registry *registry, struct error *err);
