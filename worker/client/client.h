/* Sends jobs and awaits their results, from one thread.
 *
 * If the connection is lost it connects again and sends every unanswered job once more, so each
 * job must have an id. Call client_await at least every few seconds, for the heartbeat's sake;
 * after a longer pause it may have to connect again. */
#pragma once

#include "broker/topology.h"
#include "job/control.h"

struct client;

/* Borrows the settings. ERR_NOT_FOUND if no worker has ever declared the queue. Warns if none is
 * consuming from it now. */
MUST_CHECK struct client *client_open(const struct config *config, enum place queue,
                                      struct error *err);
void client_close(struct client *client);

/* Copies the job, which goes out during client_await. `tag` comes back with its result, and must
 * differ from those still unanswered. ERR_INVALID if the job is too large. */
MUST_CHECK bool client_submit(struct client *client, struct span job, uint64_t tag,
                              struct error *err);

struct answer {
    bool arrived;
    uint64_t tag;
    struct buf result; /* A JSON object that has passed json_check. The caller frees it. */
};

/* Returns with one result, or with none after the time or once `interrupt_fd` (or -1) is
 * readable. Fails if the broker stays away for five minutes. */
MUST_CHECK bool client_await(struct client *client, int timeout_ms, int interrupt_fd,
                             struct answer *answer, struct error *err);

/* Tells the workers that are running now. */
MUST_CHECK bool client_cancel(struct client *client, const struct cancel_request *request,
                              struct error *err);
