/* The threads that talk to the database, so that a slow or absent one holds up no other request. */
#pragma once

#include "db/queued.h"
#include "gateway/thread_queue.h"
#include "job/job.h"

enum errand_kind { ERRAND_LOOK_UP, ERRAND_CANCEL, ERRAND_NOTE, ERRAND_WITHDRAW, ERRAND_PRUNE };

struct errand {
    struct mail letter; /* Its kind is an errand_kind; its tag is the sender's to use. */
    const char *tenant;
    char id[MAX_ID_BYTES + 1];
    bool just_queued;                  /* To look up or cancel. */
    char fingerprint[SHA256_HEX_SIZE]; /* To note. */
    int64_t queued_ms;                 /* To note. */
    int64_t token;                     /* To note or withdraw. */

    /* Called by desk_deliver, with the outcome below. May be NULL. */
    void (*done)(void *context, struct errand *errand);
    void *context;
    int64_t posted_ms;

    bool ok;
    struct error err;
    struct job_standing standing; /* Of a look-up or a cancel. `done` may take the result. */
};

struct desk;

/* Borrows the settings. Connects only when there is work. */
struct desk *desk_start(const struct config *config);
/* Fails the errands that have not begun, waits for the others, and delivers them all. */
void desk_stop(struct desk *desk);

/* Borrows `tenant` until the errand is done. */
struct errand *errand_create(enum errand_kind kind, const char *tenant, const char *id);
/* Takes the errand over. */
void desk_post(struct desk *desk, struct errand *errand);
/* Errands that were posted and are not yet delivered. */
size_t desk_load(const struct desk *desk);

/* Readable when desk_deliver has something to do. */
int desk_bell(const struct desk *desk);
void desk_deliver(struct desk *desk);
