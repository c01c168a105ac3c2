/* The sessions of the gateway's MCP endpoint, by the names of their sandboxes. */
#pragma once

#include "common/arena.h"
#include "db/session_owners.h"

#define MCP_NAME_PREFIX "mcp:"

struct mcp_session {
    struct session_key key;
    const char *agent; /* May be NULL. */
    bool is_known;     /* It was begun, and neither it nor its sandbox has ended. */
    bool has_sandbox;
};

/* Also deletes some that have expired. `max_age_s` is the longest that a sandbox lasts. */
MUST_CHECK bool mcp_session_begin(struct db_pool *db, const struct mcp_session *session,
                                  uint32_t max_age_s, struct error *err);
/* Fills in all but the key. */
MUST_CHECK bool mcp_session_find(struct db_pool *db, struct mcp_session *session,
                                 struct arena *arena, struct error *err);
/* Clears `is_known` if the session has been ended meanwhile. */
MUST_CHECK bool mcp_session_note_sandbox(struct db_pool *db, struct mcp_session *session,
                                         struct error *err);
/* Ends it, and returns the ids of its unfinished jobs. NULL on failure. */
MUST_CHECK struct db_rows *mcp_session_end(struct db_pool *db, struct session_key key,
                                           struct error *err);

/* Notes which job a request will wait for, so that any gateway can cancel it. `request` is a hash
 * of the request's id. */
MUST_CHECK bool mcp_session_note_call(struct db_pool *db, struct session_key key,
                                      const char *request, const char *job_id, struct error *err);
/* Notes that the client has cancelled the request, and returns the ids of its unfinished jobs. NULL
 * on failure. */
MUST_CHECK struct db_rows *mcp_session_cancel_request(struct db_pool *db, struct session_key key,
                                                      const char *request, struct error *err);
/* It may have forgotten by the time the session's next call has begun. */
MUST_CHECK bool mcp_session_has_cancelled(struct db_pool *db, struct session_key key,
                                          const char *job_id, bool *has, struct error *err);

/* Whether the audit has a step in a sandbox of that name. */
MUST_CHECK bool mcp_sandbox_has_existed(struct db_pool *db, struct session_key key, bool *has,
                                        struct error *err);
MUST_CHECK bool mcp_sandboxes_count(struct db_pool *db, const char *tenant, int64_t *count,
                                    struct error *err);

/* A sandbox is "left" if nobody has come back to it since the call that opened it. Its caller is
 * the user and the agent of that call. */
struct mcp_caller {
    const char *tenant, *user, *agent; /* The last two may be NULL. */
};
MUST_CHECK bool mcp_sandboxes_count_left(struct db_pool *db, struct mcp_caller caller,
                                         int64_t *count, struct error *err);

struct left_sandbox_search {
    struct mcp_caller caller;
    bool only_callers;   /* Otherwise they are of whoever has left the most, and more than one. */
    bool only_in_worker; /* Not paused. */
    uint32_t idle_s;
    int64_t most;
};
/* Their names, longest idle first. NULL on failure. */
MUST_CHECK struct db_rows *mcp_sandboxes_find_left(struct db_pool *db,
                                                   const struct left_sandbox_search *search,
                                                   struct error *err);
