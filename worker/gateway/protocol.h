/* What the gateway needs to know of a protocol in order to serve it. api/protocols.c lists them. */
#pragma once

#include "gateway/http_error.h"

#define SANDBOX_HEADER "E2b-Sandbox-Id"

struct config;
struct gateway_services;
struct request;

struct route {
    const char *method;
    /* May have one {id}, and another at its end. Each stands for any text, slashes too, so list
     * /a/{id}/b before /a/{id}. */
    const char *path;
    enum {
        AUTH_OPEN,
        AUTH_ANY_KEY,
        AUTH_KEY, /* Any that is not read-only. */
        AUTH_KEY_OR_ADDRESS,
        AUTH_AUDIT, /* A key that reads the audit, and is not read-only if the route runs a job. */
        AUTH_BY_LOOK_UP, /* The protocol's look_up decides who may call, and sets the tenant. */
    } auth;
    /* Decides which limits apply. A route that waits for a job is given the whole body. One that
     * waits for an upload is called before the body, and sets the request's `take_body`. */
    enum { WAITS_NEVER, WAITS_FOR_JOB, WAITS_FOR_DATABASE, WAITS_FOR_UPLOAD } waits;
    /* Answers the request, or starts the job or the database request that will. */
    void (*handle)(struct request *request, const struct gateway_services *services);
};

struct protocol {
    const struct route *routes;
    size_t route_count;
    /* The API key that the request carries, or an absent span. */
    struct span (*find_key)(const struct request *request);
    /* Answers the request with the error, in the protocol's own form. */
    void (*answer_error)(struct request *request, const struct http_error *error);
    /* May be NULL. Comes after the checks of the headers, and before the body is read. It may
     * answer. If it starts a database call, that ends by answering or by request_resume. */
    void (*look_up)(struct request *request);
    /* Its routes are only for requests that have SANDBOX_HEADER, and hide others of their paths. */
    bool needs_sandbox_header;
    /* Its clients answer a failure with a new job, and never ask by an id that the gateway chose.
     */
    bool retries_as_new_job;
    bool ignores_last_slash;
    /* For one that a setting turns on. May be NULL. */
    bool (*is_served)(const struct config *config);
};
