/* Keeps the sessions that this worker holds, and gives each to one step at a time. Safe from any
 * thread. charges.h has their memory, and ownership.h says whether one may go on. */
#pragma once

#include "blob/blob_store.h"
#include "session/room.h"
#include "session/session.h"

struct session_registry;

/* Borrows them all. `db` may be NULL. With no `blobs`, no session is paused or saved unasked. */
struct session_registry *session_registry_create(const struct sandbox_host *host, struct pool *pool,
                                                 struct db_pool *db, struct blob_store *blobs);
/* Ends those that are left. Accepts NULL. */
void session_registry_free(struct session_registry *registry);

/* NULL if it is not here or, with *busy set, if another step has it. */
struct session *session_registry_acquire(struct session_registry *registry, struct session_key key,
                                         bool *busy);
/* Lowers its charge to what it takes between steps. */
void session_registry_release(struct session_registry *registry, struct session *session);

/* Shares one that is acquired, and releases it. Others may then acquire it, but it does not end
 * before session_registry_unshare. */
void session_registry_downgrade(struct session_registry *registry, struct session *session);
void session_registry_unshare(struct session_registry *registry, struct session *session);

/* Whether it holds all that it will, of whatever tenant and size. */
bool session_registry_is_full(struct session_registry *registry);
/* Adds it, acquired, and takes over `charge`, which is for its limit. False if there is no room
 * now, or there is one of that name. */
MUST_CHECK bool session_registry_add(struct session_registry *registry, struct session *session,
                                     struct memory_charge *charge);
/* For one that is acquired, and has all that it opens or wakes with. */
void session_registry_complete(struct session_registry *registry, struct session *session);
/* Destroys one that is acquired, once nobody shares it. SESSION_UNKNOWN means that it was closed,
 * and SESSION_PAUSED that its checkpoint holds it. One that is lost is paused if the database finds
 * that too. */
void session_registry_end(struct session_registry *registry, struct session *session,
                          enum session_state how);

void session_registry_put_metrics(struct session_registry *registry, struct buf *out);
size_t session_registry_count(struct session_registry *registry);
/* It counts as full from now on, and its saver pauses each session that can move. */
void session_registry_leave(struct session_registry *registry);
bool session_registry_is_leaving(const struct session_registry *registry);
/* How many have yet to be paused for that. */
size_t session_registry_count_movable(struct session_registry *registry);
/* Each that cannot move counts as lost from now on, once its step has ended. */
void session_registry_stop_serving(struct session_registry *registry);
bool session_registry_is_serving(const struct session_registry *registry);
