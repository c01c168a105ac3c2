/* A ticket follows one job from its request to its answer. If the client leaves, a job whose id
 * it never knew is cancelled. For any other the ticket stays for as long as it takes to make the
 * job safe: stored by the broker, and known to the database. */
#pragma once

#include "gateway/request.h"
#include "job/job.h"

/* Answers the request, given its job's result, which it takes over. */
typedef void (*result_handler)(struct request *request, struct buf result);

struct ticket_order {
    const struct job *job; /* Borrowed for the call. */
    struct buf message;    /* Taken over. */
    enum { AWAIT_RESULT, AWAIT_EVENTS, AWAIT_QUEUEING } mode;
    bool has_clients_id;   /* The client chose its id, which another job may have too. */
    bool ends_with_client; /* It is cancelled if the client leaves. */
    result_handler on_result;
};

struct tickets *tickets_create(struct gateway *gateway);
/* Drops the requests that still wait. Accepts NULL. */
void tickets_free(struct tickets *tickets);

size_t tickets_count(const struct tickets *tickets);
/* Whether this gateway has sent that job, and has not seen its result. */
bool tickets_hold(const struct tickets *tickets, const char *tenant, const char *id);

/* There must be fewer than gateway.max_waiting. */
void ticket_open(struct request *request, const struct ticket_order *order);
/* The client has left. Does nothing to a request that has no ticket. */
void ticket_abandon(struct request *request);

void tickets_read_news(struct tickets *tickets);
/* Applies the time limits. Call it a few times a second. */
void tickets_review(struct tickets *tickets);
/* Tells each waiting client that the gateway is stopping. */
void tickets_dismiss_all(struct tickets *tickets);
