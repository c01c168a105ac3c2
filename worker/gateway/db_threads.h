/* The threads that talk to the database, so that a slow or absent one holds up no other request. */
#pragma once

#include "db/stored_jobs.h"
#include "gateway/thread_queue.h"
#include "job/job.h"

enum db_request_kind {
    DB_LOOK_UP,
    DB_CANCEL,
    DB_WRITE_ROW,
    DB_WITHDRAW_ROW,
    DB_PRUNE_ROWS,
    DB_READ_TOOLCHAINS, /* Into lookup.result. */
    DB_CALL,            /* Any other work that waits for the database. */
    DB_CLEAN_UP,        /* The same, but it is done however late that is. */
};

struct db_request {
    struct queue_item item; /* Its kind is a db_request_kind; its tag is the sender's to use. */
    const char *tenant;
    char id[MAX_ID_BYTES + 1];
    bool just_queued;                  /* To look up or cancel. */
    char fingerprint[SHA256_HEX_SIZE]; /* To write a queued row. */
    int64_t queued_ms;                 /* To write a queued row. */
    int64_t token;                     /* To write or withdraw one. */
    struct stored_job_terms terms;     /* To write one that stores the job in `item.body`. */
    void (*call)(void *context);       /* Of DB_CALL and DB_CLEAN_UP. */

    /* Called by db_threads_deliver, with the outcome below. May be NULL. */
    void (*done)(void *context, struct db_request *db_request);
    void *context;
    int64_t posted_ms;
    TAILQ_ENTRY(db_request) fair_link;
    bool is_fair;

    bool ok;
    struct error err;
    struct job_lookup lookup; /* Of a look-up or a cancel. `done` may take the result. */
};

struct db_threads;

/* Borrows the settings. Each thread has a connection, opened when there is work. */
struct db_threads *db_threads_start(const struct config *config, uint32_t count);
/* Fails the requests that have not begun, waits for the others, and delivers them all. */
void db_threads_stop(struct db_threads *db_threads);

/* For the calls of DB_CALL. */
struct db_pool *db_threads_pool(const struct db_threads *db_threads);

/* Borrows `tenant` until the request is done. */
struct db_request *db_request_create(enum db_request_kind kind, const char *tenant, const char *id);
/* Takes the request over. */
void db_threads_post(struct db_threads *db_threads, struct db_request *db_request);
/* The same, for slow work of which a tenant may ask for any amount. A free thread goes to the
 * tenant that has the fewest, and the last one only to a tenant that has none. */
void db_threads_post_fairly(struct db_threads *db_threads, struct db_request *db_request);
/* Requests that were posted and are not yet delivered. */
size_t db_threads_load(const struct db_threads *db_threads);
/* Those of them that were posted fairly for this tenant. */
size_t db_threads_load_of(const struct db_threads *db_threads, const char *tenant);

/* Readable when db_threads_deliver has something to do. */
int db_threads_fd(const struct db_threads *db_threads);
void db_threads_deliver(struct db_threads *db_threads);
