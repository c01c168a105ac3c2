/* Which worker holds which session, and which workers can take another. A worker that holds
 * sessions is their host. */
#pragma once

#include "common/crypto.h"
#include "db/db_pool.h"

enum { WORKER_NAME_SIZE = 96 };

enum session_state { SESSION_UNKNOWN, SESSION_OPEN, SESSION_PAUSED, SESSION_EXPIRED, SESSION_LOST };

struct session_key {
    const char *tenant, *name;
};

struct session_location {
    enum session_state state;
    char worker[WORKER_NAME_SIZE];
    int64_t opened_run;
    int64_t checkpoint_id; /* Unless it is open. 0 if it has none. */
    uint32_t limit_mb;
    char fingerprint[SHA256_HEX_SIZE]; /* Of its session.open. */
};

/* Whether the session that this run opened still counts as that worker's. */
MUST_CHECK bool session_owners_is_open(struct db_pool *db, struct session_key key, int64_t run,
                                       const char *worker, bool *has, struct error *err);
/* Gone: its lock has been free for some seconds. Serves: neither gone nor draining. */
MUST_CHECK bool session_host_is_gone(struct db_pool *db, const char *worker, bool *gone,
                                     struct error *err);
MUST_CHECK bool session_host_is_serving(struct db_pool *db, const char *worker, bool *serves,
                                        struct error *err);

/* First notes that it is lost or paused if its worker is gone, or that its time is up. */
MUST_CHECK bool session_owners_find(struct db_pool *db, struct session_key key,
                                    struct session_location *found, struct error *err);

struct new_session {
    struct session_key key;
    const char *worker, *fingerprint;
    int64_t run;
    uint32_t limit_mb, idle_timeout_s, max_age_s;
};
/* ERR_CONFLICT if it is paused or another worker holds it, and ERR_TOO_LARGE if the tenant has
 * reached its limit. */
MUST_CHECK bool session_owners_open(struct db_pool *db, const struct new_session *session,
                                    uint32_t max_sessions, struct error *err);
/* For the session that this run opened, if it is that worker's. SESSION_UNKNOWN deletes it,
 * whoever has it. One that is lost is paused instead, if its checkpoint holds its last step. */
MUST_CHECK bool session_owners_end(struct db_pool *db, struct session_key key, int64_t run,
                                   const char *worker, enum session_state state, struct error *err);

/* Ends the sessions of other workers that are gone, and the paused ones that have expired. Deletes
 * what ended long ago, and counts those that are paused. */
MUST_CHECK bool session_owners_prune(struct db_pool *db, const char *worker, uint64_t *paused,
                                     struct error *err);
/* Says that this worker is there, and how many sessions it will hold. */
MUST_CHECK bool session_host_set_capacity(struct db_pool *db, const char *worker,
                                          const char *queue_prefix, uint32_t capacity,
                                          struct error *err);

/* A session's name puts the workers in an order, which is the same whoever asks. */
struct host_search {
    const char *worker, *queue_prefix;
    struct session_key key;
    bool only_later; /* Than `worker`, in that order. */
    bool must_wake;  /* A worker of an earlier release cannot. */
};

struct session_host {
    char name[WORKER_NAME_SIZE]; /* Empty if there is none. */
    size_t sessions;
};
/* The first living worker, other than this one, that is not full. */
MUST_CHECK bool session_host_find_available(struct db_pool *db, const struct host_search *search,
                                            struct session_host *host, struct error *err);
/* The one that is likeliest to have a session that it can pause. */
MUST_CHECK bool session_host_find_to_pause(struct db_pool *db, const struct host_search *search,
                                           struct session_host *host, struct error *err);
/* Tenant, name and opening run of each session that is open on this worker. NULL on failure. */
MUST_CHECK struct db_rows *session_owners_list_open(struct db_pool *db, const char *worker,
                                                    struct error *err);
