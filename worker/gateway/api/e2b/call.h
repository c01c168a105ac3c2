/* One request's work on a sandbox. It alternates between changes of the row and session steps. */
#pragma once

#include "db/e2b_sandboxes.h"
#include "gateway/api/e2b/identity.h"
#include "gateway/pending_jobs.h"

struct e2b_call;
typedef void e2b_next(struct request *request, struct e2b_call *call);

struct e2b_call {
    struct request *request;
    char id[E2B_ID_LEN + 1], name[E2B_NAME_SIZE];
    struct e2b_row row; /* As it last was. Each change frees the one before. */
    struct arena row_arena;
    e2b_next *after_change;

    /* These are in the request's arena. Each may be NULL. */
    const char *opening;        /* The session for which the row waits on this request. */
    const char *forks_snapshot; /* To be deleted when the request ends. */
    void *own;                  /* The route's. */

    /* For e2b_open and e2b_resume. */
    int64_t timeout_s;
    struct span settings; /* An object, with the members of the open. */
    struct http_error failure;
    e2b_next *after_open, *after_resume;
    unsigned tries;
    bool has_lost_grant;
};

/* Becomes the request's route_context. `id` may be any text. */
struct e2b_call *e2b_call_begin(struct request *request, const char *id);
void e2b_call_set_id(struct e2b_call *call, const char *id);
/* Undoes what the call has left half done. The request does this as it ends. */
void e2b_call_end(struct request *request);

/* Each has the database give the call its row, and goes on with `next`; or else fails the request.
 */
void e2b_call_find(struct e2b_call *call, e2b_next *next);
/* Fills in the change's tenant and name. */
void e2b_call_change(struct e2b_call *call, struct e2b_change change, e2b_next *next);
/* Under a new id. `retry_key` and `request_hash` are as e2b_rows_add has them. */
void e2b_call_add(struct e2b_call *call, const struct e2b_terms *terms, const char *retry_key,
                  const char *request_hash, e2b_next *next);
/* With the request's key. */
void e2b_call_reseal(struct e2b_call *call, e2b_next *next);

/* Finds the key that sealed the row's id, and unseals it. Fails if this gateway has no such key for
 * the row's tenant. *tenant then lasts as long as the settings. */
MUST_CHECK bool e2b_row_unseal(const struct request *request, const struct e2b_row *row,
                               struct e2b_identity *identity, const char **tenant);

/* Takes a snapshot of the row's session. */
void e2b_call_snapshot(struct e2b_call *call, const char *snapshot,
                       const struct job_handlers *handlers);

/* For a result that is not ok. Its texts are in the request's arena. */
struct http_error e2b_error_of_result(struct request *request, const struct result_view *result);
/* Fails the request with that, unless the result is ok. */
MUST_CHECK bool e2b_check_result(struct request *request, const struct result_view *result);
#define E2B_DEAD_MESSAGE "the sandbox was not found: it was killed, or is paused, or its time is up"
/* As a step does whose session has ended. */
void e2b_fail_as_dead(struct request *request);
/* Fails the request unless the call's sandbox runs. */
MUST_CHECK bool e2b_check_running(const struct e2b_call *call);
