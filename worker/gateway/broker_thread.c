#include "gateway/broker_thread.h"

#include <stdlib.h>
#include <string.h>

#include "client/client.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

enum { ORDER_SUBMIT, ORDER_FORGET };
enum { STOP_TIMEOUT_S = 15, PROBE_EVERY_MS = 1000, STUCK_AFTER_MS = 5000 };

struct relay {
    const struct config *config;
    struct mailbox orders, news;
    pthread_t thread;
    struct client *client; /* NULL until it can be opened. */
    struct error logged;   /* So that an outage is one line, not one a try. */
    int64_t pause_ms;
    _Atomic int64_t probed_ms;
    _Atomic bool blocked;
};

static void tell(struct relay *relay, enum relay_news news, uint64_t tag, struct buf body)
{
    mailbox_post(&relay->news, mail_create(news, tag, body));
}

static void on_output(void *relay, uint64_t tag, struct span output)
{
    struct buf copy = {.max = output.len};
    buf_add_span(&copy, output);
    tell(relay, NEWS_OUTPUT, tag, copy);
}

static void on_accepted(void *relay, uint64_t tag)
{
    tell(relay, NEWS_ACCEPTED, tag, (struct buf){0});
}

static void on_outage(void *context, const struct error *cause)
{
    struct relay *relay = context;
    relay->probed_ms = clock_ms();
    relay->blocked = false;
    tell(relay, cause ? NEWS_BROKER_DOWN : NEWS_BROKER_UP, 0, (struct buf){0});
}

static void log_once(struct relay *relay, const struct error *err)
{
    if (strcmp(relay->logged.message, err->message) != 0)
        log_warn("%s; jobs get 503 meanwhile", err->message);
    relay->logged = *err;
}

static bool open_client(struct relay *relay, struct error *err)
{
    relay->client = client_open(relay->config, QUEUE_JOBS, err);
    if (!relay->client)
        return false;
    client_observe(relay->client,
                   &(struct client_observer){relay, on_output, on_accepted, on_outage});
    relay->logged = (struct error){0};
    relay->pause_ms = 0;
    on_outage(relay, NULL);
    return true;
}

static bool obey(struct relay *relay, struct error *err)
{
    bool ok = true;
    for (struct mail *order; ok && (order = mailbox_take(&relay->orders)); mail_free(order)) {
        if (order->kind == ORDER_SUBMIT)
            ok = client_submit(relay->client, buf_span(&order->body), order->tag, err);
        else
            client_forget(relay->client, order->tag);
    }
    return ok;
}

static void probe(struct relay *relay)
{
    if (clock_left_ms(relay->probed_ms + PROBE_EVERY_MS) > 0)
        return;
    relay->blocked = client_probe_for_block(relay->client);
    relay->probed_ms = clock_ms();
}

static void serve(struct relay *relay)
{
    probe(relay);
    struct error err = {0};
    struct answer answer = {0};
    if (obey(relay, &err) &&
        client_await(relay->client, PROBE_EVERY_MS, relay->orders.bell, &answer, &err)) {
        if (answer.arrived)
            tell(relay, NEWS_RESULT, answer.tag, answer.result);
        return;
    }
    log_once(relay, &err);
    tell(relay, NEWS_JOBS_DROPPED, 0, (struct buf){0});
    client_close(relay->client);
    relay->client = NULL;
}

static void try_again(struct relay *relay)
{
    struct error err = {0};
    relay->pause_ms = clock_backoff_ms(relay->pause_ms);
    clock_sleep_ms(relay->pause_ms);
    if (!relay->orders.closed && !open_client(relay, &err))
        log_once(relay, &err);
}

static void *run(void *argument)
{
    struct relay *relay = argument;
    while (!relay->orders.closed) {
        if (relay->client)
            serve(relay);
        else
            try_again(relay);
    }
    client_close(relay->client);
    return NULL;
}

static void relay_free(struct relay *relay)
{
    mailbox_destroy(&relay->orders);
    mailbox_destroy(&relay->news);
    free(relay);
}

struct relay *relay_start(const struct config *config, struct error *err)
{
    struct relay *relay = must_alloc(sizeof *relay);
    relay->config = config;
    mailbox_init(&relay->orders);
    mailbox_init(&relay->news);
    if (!open_client(relay, err)) {
        if (err->code == ERR_INVALID) {
            relay_free(relay);
            return NULL;
        }
        log_once(relay, err);
    }
    relay->thread = thread_start("relay", run, relay);
    return relay;
}

void relay_stop(struct relay *relay)
{
    if (!relay)
        return;
    mailbox_close(&relay->orders);
    /* A broker that is short of memory blocks a publication for as long as it likes. */
    if (thread_join_within(relay->thread, STOP_TIMEOUT_S))
        relay_free(relay);
    else
        log_warn("the broker does not answer; leaving without closing the connection");
}

struct mailbox *relay_news(struct relay *relay)
{
    return &relay->news;
}

/* A large job fills the socket, and the thread is then stuck before it can read of the block. */
bool relay_is_blocked(const struct relay *relay)
{
    return relay->blocked || clock_ms() - relay->probed_ms > STUCK_AFTER_MS;
}

void relay_submit(struct relay *relay, uint64_t tag, struct buf job)
{
    mailbox_post(&relay->orders, mail_create(ORDER_SUBMIT, tag, job));
}

void relay_forget(struct relay *relay, uint64_t tag)
{
    if (!mailbox_withdraw(&relay->orders, tag))
        mailbox_post(&relay->orders, mail_create(ORDER_FORGET, tag, (struct buf){0}));
}
