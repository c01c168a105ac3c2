/* The thread that talks to the broker, so that a slow or absent one holds up no HTTP request. */
#pragma once

#include "config/config.h"
#include "gateway/thread_queue.h"

/* The kinds of letter that the relay sends. */
enum relay_news {
    NEWS_ACCEPTED, /* The broker has stored the tag's job. */
    NEWS_OUTPUT,
    NEWS_RESULT,
    NEWS_BROKER_UP,
    NEWS_BROKER_DOWN,  /* Unanswered jobs will be sent again when it is back. */
    NEWS_JOBS_DROPPED, /* As above, but the relay has lost track of every unanswered job. */
};

struct relay;

/* Borrows the settings. A broker that is away is no failure; a wrong setting is. */
MUST_CHECK struct relay *relay_start(const struct config *config, struct error *err);
void relay_stop(struct relay *relay);

struct mailbox *relay_news(struct relay *relay);

/* Whether the broker, though connected, holds back what is published. */
bool relay_is_blocked(const struct relay *relay);

/* Takes the job over, which must fit a message. */
void relay_submit(struct relay *relay, uint64_t tag, struct buf job);
/* As client_forget. News of the tag may still be on its way. */
void relay_forget(struct relay *relay, uint64_t tag);
