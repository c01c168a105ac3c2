/* Destroys sessions that have ended, and then frees their memory in the pool's budget. Safe from
 * any thread. */
#pragma once

#include "session/session.h"

struct session_remover;

/* Borrows both. */
struct session_remover *session_remover_create(const struct sandbox_host *host, struct pool *pool);
/* Waits for the removals that are under way. */
void session_remover_free(struct session_remover *remover);

void session_remove(struct session_remover *remover, struct session *session);
/* Returns before the container has gone, unless its processes could still reach anything outside
 * it, or many are being removed. One that was waking has no such process. */
void session_remove_soon(struct session_remover *remover, struct session *session);
