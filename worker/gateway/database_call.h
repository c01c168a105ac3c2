/* Work that a request has a database thread do. The request may end meanwhile, so the work has
 * memory of its own and never touches the request. */
#pragma once

#include "gateway/request.h"

struct database_call {
    void *context; /* The route's own, in the arena. */
    struct arena arena;
    struct buf
        out; /* For an answer. Its bound is that of a message, and `done` may take it over. */
    struct db_threads *threads; /* It may be changed before the start. */
    struct db_pool *db;         /* Theirs. */
    const char *fair_tenant;    /* If set, the work is posted fairly, as this tenant's. */

    /* On a database thread. A failure is answered as http_error_of_database says. */
    bool (*run)(struct database_call *call, struct error *err);
    /* Only after a success, and if the request is still there. It answers, or starts more work. */
    void (*done)(struct request *request, struct database_call *call);

    struct request *request;
    bool ok;
    struct error err;
};

/* With a zeroed context of that size. Set `run` and `done`, and start it. */
struct database_call *database_call_create(struct request *request, size_t context_size);
/* Frees the call once it is done. A request has one at a time. */
void database_call_start(struct database_call *call);
/* For a request that is ending. */
void database_call_abandon(struct request *request);
