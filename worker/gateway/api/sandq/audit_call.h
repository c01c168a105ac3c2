/* A read of the audit for a request. It has threads and connections of its own, so that however
 * slow it is, it holds up no job. */
#pragma once

#include "db/audit_read.h"
#include "gateway/database_call.h"

/* Like a database call, it may outlast its request. */
struct audit_call {
    const struct config *config;
    const char *tenant;
    void *context; /* The route's own, in the arena. */
    struct arena *arena;
    struct buf *out;

    /* On a thread, with `db` in a read-only transaction. It fails if the database does, or it
     * refuses. */
    bool (*read)(struct audit_call *call, struct error *err);
    /* After a read that has refused nothing. If it is NULL, `out` is the answer. */
    void (*done)(struct request *request, struct audit_call *call);

    struct db *db;
    size_t content_bytes; /* Of the runs that audit_call_read_run has read. */
    struct http_error refusal;
    struct database_call *base;
};

/* With a zeroed context of that size. Set `read`, and start it. */
struct audit_call *audit_call_create(struct request *request, size_t context_size);
void audit_call_start(struct audit_call *call);
/* Both at once. The context is an int64_t: the run that the request's path names. */
void audit_call_start_on_run(struct request *request,
                             bool (*read_run)(struct audit_call *call, struct error *err));

/* These are for `read`. */

/* Makes an error the answer. Returns false. */
bool audit_call_refuse(struct audit_call *call, unsigned status, const char *code,
                       const char *format, ...) PRINTF(4, 5);
/* As record_read, but it refuses the call unless the run is the tenant's. */
MUST_CHECK bool audit_call_read_run(struct audit_call *call, int64_t run, struct db_rows **rows,
                                    struct record *record, struct error *err);
/* Refuses the call if the filter would miss runs from before an upgrade. */
MUST_CHECK bool audit_call_check_filter(struct audit_call *call, const struct audit_filter *filter,
                                        struct error *err);

/* The run that the request's path names. If it is no number, it answers and returns 0. */
int64_t audit_run_in_path(struct request *request);
