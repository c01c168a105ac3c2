/* What the routes that act inside a sandbox need: which one a request is for, and E2B's errors. */
#pragma once

#include "gateway/api/steps.h"

#define E2B_HOME "/home/user"
#define E2B_USER "user"

typedef void e2b_on_result(struct request *request, const struct result_view *result,
                           struct buf *json);

struct e2b_sandbox {
    const char *name, *session;
    e2b_on_result *on_confirmed;
};

/* Each is a protocol's look_up, for routes with AUTH_BY_LOOK_UP. It sets the request's tenant, and
 * resumes a sandbox that resumes by itself. Or else it fails the request: with 502 for a sandbox
 * that is dead or paused, and 401 for a wrong token. */
void e2b_look_up_with_token(struct request *request);
void e2b_look_up_by_id(struct request *request);

/* After one of those. It lasts as long as the request. */
const struct e2b_sandbox *e2b_sandbox_of(const struct request *request);

/* A step for that sandbox, as route_step_begin gives it. */
static inline struct buf e2b_step_begin(const struct request *request, enum op op)
{
    return route_step_begin(request, op, e2b_sandbox_of(request)->session);
}

/* A pause takes its snapshot while the session goes on, so what a step did is sure to be kept only
 * if the sandbox still runs in that session afterwards. This takes the result over, and passes it
 * on if that is so. Otherwise it fails the request as for a dead sandbox. */
void e2b_confirm_result(struct request *request, struct buf *json, e2b_on_result *next);
/* As route_step_submit, for a step that changes the sandbox: its result is confirmed first. */
void e2b_change_submit(struct request *request, struct buf *step, e2b_on_result *next);

/* Whether the error is a step's, and says that its session has ended. */
bool e2b_error_is_of_dead_sandbox(const struct http_error *error);
/* As {code, message}. One of a dead sandbox becomes 502, which is what the SDK takes for that. */
void e2b_answer_error(struct request *request, const struct http_error *error);

/* For the user that a request names, in its query or by Basic authentication. Fails the request
 * unless that is E2B_USER or nobody. */
MUST_CHECK bool e2b_check_user(struct request *request);
