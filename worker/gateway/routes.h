/* What the gateway serves. docs/openapi.json describes each route. */
#pragma once

#include "gateway/request.h"

struct route {
    const char *method;
    const char *path; /* May end in {id}, which stands for all that follows. */
    enum { AUTH_OPEN, AUTH_KEY, AUTH_KEY_OR_ADDRESS } auth;
    enum { WAITS_NEVER, WAITS_FOR_JOB, WAITS_FOR_DATABASE } waits;
    /* Answers the request, or leaves it to a ticket or an errand that will. */
    void (*handle)(struct request *request);
    /* For a protocol with errors of its own: answers, given what would be sent. Takes the body
     * over. */
    void (*answer_error)(struct request *request, unsigned status, struct buf body);
    bool retries_as_new_job; /* Its clients never ask by an id that the gateway chose. */
};

enum { ROUTE_COUNT = 10 };
extern const struct route routes[ROUTE_COUNT];

/* Sets the request's route and id, or answers 404 or 405. */
bool route_find(struct request *request, const char *method, const char *path);

void serve_post_job(struct request *request);
void serve_get_job(struct request *request);
void serve_cancel_job(struct request *request);
void serve_execute(struct request *request);
void serve_run_code(struct request *request);
void answer_run_code_error(struct request *request, unsigned status, struct buf body);
