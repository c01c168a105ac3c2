/* Which deployment a database serves, which of its workers are alive, and removing those that are
 * not. */
#pragma once

#include "common/crypto.h"
#include "db/db_pool.h"

/* What a worker reports of itself. */
struct presence {
    const char *name, *queue_prefix, *state;
    size_t slots, busy_slots, containers;
};

MUST_CHECK bool presence_read_deployment(struct db *db, char id[UUID_SIZE], struct error *err);

enum { DATABASE_ID_SIZE = 40 };
/* The id is the same on a standby, and another in a database that was restored from a dump. */
MUST_CHECK bool presence_identify_database(struct db *db, char id[DATABASE_ID_SIZE],
                                           struct error *err);

/* Takes the worker's lock, which lasts as long as the connection. The server closes that after
 * `lease_s` of silence, so a frozen worker loses its claims as a dead one does. */
MUST_CHECK bool presence_take_lock(struct db *db, const char *name, uint32_t lease_s,
                                   struct error *err);
MUST_CHECK bool presence_report(struct db *db, const struct presence *presence, struct error *err);
/* For a worker that stops: ends its remaining claims, and deletes its row. */
MUST_CHECK bool presence_remove_own(struct db *db, const char *name, struct error *err);

/* Calls `review` for each of the worker's claims, and ends those for which it returns false. */
MUST_CHECK bool presence_review_claims(struct db *db, const char *name,
                                       bool (*review)(void *context, int64_t delivery,
                                                      bool cancelled),
                                       void *context, struct error *err);

/* Whether the worker's lock is held, as another connection sees it. */
MUST_CHECK bool presence_is_alive(struct db_pool *db, const char *name, bool *alive,
                                  struct error *err);
/* The opposite, but false just after the database has started. */
MUST_CHECK bool presence_is_gone(struct db_pool *db, const char *name, bool *gone,
                                 struct error *err);
/* Ends the claims of workers that are gone, and deletes their rows and old cancellations.
 * It ends no claim unless the worker `name` holds its lock at that very moment. */
MUST_CHECK bool presence_remove_dead(struct db_pool *db, const char *name, struct error *err);
