/* Keeps the sessions that this worker holds, gives each to one step at a time, charges their memory
 * to the pool's budget, and ends those whose time is up. A thread of its own looks after those that
 * work or grow between steps. Safe from any thread. */
#pragma once

#include "session/room.h"
#include "session/session.h"

struct session_registry;

/* Borrows all three. `db` may be NULL. */
struct session_registry *session_registry_create(const struct sandbox_host *host, struct pool *pool,
                                                 struct db_pool *db);
/* Ends those that are left. Accepts NULL. */
void session_registry_free(struct session_registry *registry);

/* NULL if it is not here or, with *busy set, if another step has it. */
struct session *session_registry_acquire(struct session_registry *registry, struct session_key key,
                                         bool *busy);
/* Charges one that is acquired its memory limit, if the answer is ROOM_FREE. */
enum room session_registry_charge_limit(struct session_registry *registry, struct session *session,
                                        struct error *why);
/* Lowers its charge to what it takes between steps. */
void session_registry_release(struct session_registry *registry, struct session *session);

/* Shares one that is acquired, and releases it. Others may then acquire it, but it does not end
 * before session_registry_unshare. */
void session_registry_downgrade(struct session_registry *registry, struct session *session);
/* Shares one that another step has. Sets *session to NULL if it is still opening, or is ending.
 * Fails if the database is away. */
MUST_CHECK bool session_registry_share(struct session_registry *registry, struct session_key key,
                                       struct session **session, struct error *err);
void session_registry_unshare(struct session_registry *registry, struct session *session);

/* For one that is acquired: ends it, and sets *session to NULL, if it should not take another step.
 * Fails if the database is away. */
MUST_CHECK bool session_registry_confirm(struct session_registry *registry,
                                         struct session **session, struct error *err);

/* Whether it holds all that it will, of whatever tenant and size. */
bool session_registry_is_full(struct session_registry *registry);
/* For the session that this job would open. */
enum room session_registry_room_for(struct session_registry *registry, const struct job *job,
                                    struct error *why);
/* Adds it, acquired, and takes over `charge`, which is for its limit. False if there is no room
 * now, or there is one of that name. */
MUST_CHECK bool session_registry_add(struct session_registry *registry, struct session *session,
                                     struct memory_charge *charge);
/* Destroys one that is acquired, once nobody shares it. SESSION_UNKNOWN means that it was closed.
 */
void session_registry_end(struct session_registry *registry, struct session *session,
                          enum session_state how);

void session_registry_put_metrics(struct session_registry *registry, struct buf *out);
size_t session_registry_count(struct session_registry *registry);
/* It counts as full from now on. */
void session_registry_stop_opening(struct session_registry *registry);
/* Each counts as lost from now on, once its step has ended. */
void session_registry_stop_serving(struct session_registry *registry);
/* Tells other workers how many sessions this one can hold. */
MUST_CHECK bool session_registry_publish_capacity(struct session_registry *registry,
                                                  struct error *err);

/* Ends those that have expired, or whose container has died. */
void session_registry_expire(struct session_registry *registry);
/* Brings the registry and the database's session owners into line, after outages that either has
 * missed. */
MUST_CHECK bool session_registry_reconcile(struct session_registry *registry, struct error *err);
bool session_registry_uses_volume(struct session_registry *registry, const char *volume);
