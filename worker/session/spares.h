/* Keeps spares: session containers that were started ahead of need, with their interpreter running.
 * A spare is a session without a name, whose container one open takes over. Spares have only the
 * memory that the pool does not need. What it decides is in spare_decisions.h. Safe from any
 * thread. */
#pragma once

#include "deps/package_cache.h"
#include "sandbox/images.h"
#include "session/session.h"

struct spares;

/* Borrows all three. Unless `enabled`, it never has a spare. */
struct spares *spares_create(const struct sandbox_host *host, struct pool *pool,
                             struct package_cache *cache, bool enabled);
/* Removes them in the background, and starts no more. */
void spares_stop(struct spares *spares);
/* Waits until they have gone. Accepts NULL. */
void spares_free(struct spares *spares);

/* What a session that is made from a checkpoint has before its files. All zero for a new one. */
struct session_needs {
    struct strings packages; /* Exact versions. */
    struct strings modules;  /* For Python to import. */
};

/* Gives a session that has not been started a container and an interpreter, as session_start would,
 * and perhaps what it needs too. It may wait for a spare that is starting. False if none suits. */
MUST_CHECK bool spares_take(struct spares *spares, struct session *session,
                            struct session_needs needs);
/* Starts a few for the forks of a snapshot of this session, unless it has them. */
void spares_expect_fork(struct spares *spares, const struct session *like,
                        struct session_needs needs);
/* Keeps a few for such sessions, even while none is opened. */
void spares_keep(struct spares *spares, const struct session *like);
/* Removes those whose image no longer has the name by which an open would ask for it. */
void spares_drop_outdated(struct spares *spares, struct images *images);
/* Forgets the variables and packages of sessions that have been erased or pruned from the audit,
 * and removes the spares that have them. */
MUST_CHECK bool spares_drop_erased(struct spares *spares, struct db_pool *db, struct error *err);

void spares_put_metrics(struct spares *spares, struct buf *out);
