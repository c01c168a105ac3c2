/* Which worker holds which session, and which workers can take another. A worker that holds
 * sessions is their host. */
#pragma once

#include "db/db_pool.h"

enum { WORKER_NAME_SIZE = 96 };

enum session_state { SESSION_UNKNOWN, SESSION_OPEN, SESSION_EXPIRED, SESSION_LOST };

struct session_key {
    const char *tenant, *name;
};

struct session_location {
    enum session_state state;
    char worker[WORKER_NAME_SIZE];
    int64_t opened_run;
};

/* Whether the session that this run opened still counts as open. */
MUST_CHECK bool session_owners_is_open(struct db_pool *db, struct session_key key, int64_t run,
                                       bool *has, struct error *err);
/* Gone: its lock has been free for some seconds. Serves: neither gone nor draining. */
MUST_CHECK bool session_host_is_gone(struct db_pool *db, const char *worker, bool *gone,
                                     struct error *err);
MUST_CHECK bool session_host_is_serving(struct db_pool *db, const char *worker, bool *serves,
                                        struct error *err);

/* Marks a session as lost if its worker is gone. */
MUST_CHECK bool session_owners_find(struct db_pool *db, struct session_key key,
                                    struct session_location *found, struct error *err);

/* ERR_CONFLICT if another worker holds it, and ERR_TOO_LARGE if the tenant has reached its limit.
 */
MUST_CHECK bool session_owners_open(struct db_pool *db, struct session_key key, const char *worker,
                                    int64_t run, uint32_t max_sessions, struct error *err);
/* For the session that this run opened. SESSION_UNKNOWN deletes it. */
MUST_CHECK bool session_owners_end(struct db_pool *db, struct session_key key, int64_t run,
                                   enum session_state state, struct error *err);

/* Marks the sessions of other workers that are gone as lost, and deletes what ended long ago. */
MUST_CHECK bool session_owners_prune(struct db_pool *db, const char *worker, struct error *err);
/* Says that this worker is there, and how many sessions it will hold. */
MUST_CHECK bool session_host_set_capacity(struct db_pool *db, const char *worker,
                                          const char *queue_prefix, uint32_t capacity,
                                          struct error *err);

/* A session's name puts the workers in an order, which is the same whoever asks. */
struct host_search {
    const char *worker, *queue_prefix, *session;
    bool only_later; /* Than `worker`, in that order. */
};
/* The first living worker, other than this one, that is not full. Its name is empty if there is
 * none. */
MUST_CHECK bool session_host_find_available(struct db_pool *db, const struct host_search *search,
                                            char host[WORKER_NAME_SIZE], struct error *err);
/* Tenant, name and opening run of each session that is open on this worker. NULL on failure. */
MUST_CHECK struct db_rows *session_owners_list_open(struct db_pool *db, const char *worker,
                                                    struct error *err);
