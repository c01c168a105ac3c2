/* Keeps the worker's lock in the database, says when the database is away, and turns cancel
 * requests into stopped jobs. It never waits for the engine, so that cannot cost it the lock. */
#pragma once

#include "daemon/worker_state.h"

struct presence_thread;

/* Takes the lock. Borrows all three. */
MUST_CHECK struct presence_thread *presence_thread_open(const struct worker_state *worker,
                                                        struct db_pool *db_pool, struct pool *pool,
                                                        struct error *err);
/* Runs until the worker stops. The argument is what presence_thread_open returned. */
void *presence_thread_run(void *argument);
/* Gives the lock up. Accepts NULL. */
void presence_thread_close(struct presence_thread *thread);
