#include "gateway/broker_thread.h"

#include <stdlib.h>
#include <string.h>

#include "client/client.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

enum { ORDER_SUBMIT, ORDER_FORGET };
enum { STOP_TIMEOUT_S = 15, PROBE_EVERY_MS = 1000, STUCK_AFTER_MS = 5000 };

struct broker_thread {
    const struct config *config;
    struct thread_queue orders, news;
    pthread_t thread;
    struct client *client; /* NULL until it can be opened. */
    struct error logged;   /* So that an outage is one line, not one a try. */
    int64_t pause_ms;
    _Atomic int64_t probed_ms;
    _Atomic bool blocked;
};

static void tell(struct broker_thread *broker_thread, enum broker_thread_event news, uint64_t tag,
                 struct buf body)
{
    thread_queue_post(&broker_thread->news, queue_item_create(news, tag, body));
}

static void on_output(void *broker_thread, uint64_t tag, struct span output)
{
    struct buf copy = {.max = output.len};
    buf_add_span(&copy, output);
    tell(broker_thread, BROKER_THREAD_OUTPUT, tag, copy);
}

static void on_accepted(void *broker_thread, uint64_t tag)
{
    tell(broker_thread, BROKER_THREAD_ACCEPTED, tag, (struct buf){0});
}

static void on_outage(void *context, const struct error *cause)
{
    struct broker_thread *broker_thread = context;
    broker_thread->probed_ms = clock_ms();
    broker_thread->blocked = false;
    tell(broker_thread, cause ? BROKER_THREAD_BROKER_DOWN : BROKER_THREAD_BROKER_UP, 0,
         (struct buf){0});
}

static void log_once(struct broker_thread *broker_thread, const struct error *err)
{
    if (strcmp(broker_thread->logged.message, err->message) != 0)
        log_warn("%s; jobs get 503 meanwhile", err->message);
    broker_thread->logged = *err;
}

static bool open_client(struct broker_thread *broker_thread, struct error *err)
{
    broker_thread->client = client_open(broker_thread->config, QUEUE_JOBS, err);
    if (!broker_thread->client)
        return false;
    client_observe(broker_thread->client,
                   &(struct client_observer){broker_thread, on_output, on_accepted, on_outage});
    broker_thread->logged = (struct error){0};
    broker_thread->pause_ms = 0;
    on_outage(broker_thread, NULL);
    return true;
}

static bool obey(struct broker_thread *broker_thread, struct error *err)
{
    bool ok = true;
    for (struct queue_item *order; ok && (order = thread_queue_take(&broker_thread->orders));
         queue_item_free(order)) {
        if (order->kind == ORDER_SUBMIT)
            ok = client_submit(broker_thread->client, buf_span(&order->body), order->tag, err);
        else
            client_forget(broker_thread->client, order->tag);
    }
    return ok;
}

static void probe(struct broker_thread *broker_thread)
{
    if (clock_left_ms(broker_thread->probed_ms + PROBE_EVERY_MS) > 0)
        return;
    broker_thread->blocked = client_probe_for_block(broker_thread->client);
    broker_thread->probed_ms = clock_ms();
}

static void serve(struct broker_thread *broker_thread)
{
    probe(broker_thread);
    struct error err = {0};
    struct answer answer = {0};
    if (obey(broker_thread, &err) && client_await(broker_thread->client, PROBE_EVERY_MS,
                                                  broker_thread->orders.wakeup, &answer, &err)) {
        if (answer.arrived)
            tell(broker_thread, BROKER_THREAD_RESULT, answer.tag, answer.result);
        return;
    }
    log_once(broker_thread, &err);
    tell(broker_thread, BROKER_THREAD_JOBS_DROPPED, 0, (struct buf){0});
    client_close(broker_thread->client);
    broker_thread->client = NULL;
}

static void try_again(struct broker_thread *broker_thread)
{
    struct error err = {0};
    broker_thread->pause_ms = clock_backoff_ms(broker_thread->pause_ms);
    clock_sleep_ms(broker_thread->pause_ms);
    if (!broker_thread->orders.closed && !open_client(broker_thread, &err))
        log_once(broker_thread, &err);
}

static void *run(void *argument)
{
    struct broker_thread *broker_thread = argument;
    while (!broker_thread->orders.closed) {
        if (broker_thread->client)
            serve(broker_thread);
        else
            try_again(broker_thread);
    }
    client_close(broker_thread->client);
    return NULL;
}

static void broker_thread_free(struct broker_thread *broker_thread)
{
    thread_queue_destroy(&broker_thread->orders);
    thread_queue_destroy(&broker_thread->news);
    free(broker_thread);
}

struct broker_thread *broker_thread_start(const struct config *config, struct error *err)
{
    struct broker_thread *broker_thread = must_alloc(sizeof *broker_thread);
    broker_thread->config = config;
    thread_queue_init(&broker_thread->orders);
    thread_queue_init(&broker_thread->news);
    if (!open_client(broker_thread, err)) {
        if (err->code == ERR_INVALID) {
            broker_thread_free(broker_thread);
            return NULL;
        }
        log_once(broker_thread, err);
    }
    broker_thread->thread = thread_start("relay", run, broker_thread);
    return broker_thread;
}

void broker_thread_stop(struct broker_thread *broker_thread)
{
    if (!broker_thread)
        return;
    thread_queue_close(&broker_thread->orders);
    /* A broker that is short of memory blocks a publication for as long as it likes. */
    if (thread_join_within(broker_thread->thread, STOP_TIMEOUT_S))
        broker_thread_free(broker_thread);
    else
        log_warn("the broker does not answer; leaving without closing the connection");
}

struct thread_queue *broker_thread_events(struct broker_thread *broker_thread)
{
    return &broker_thread->news;
}

/* A large job fills the socket, and the thread is then stuck before it can read of the block. */
bool broker_thread_is_blocked(const struct broker_thread *broker_thread)
{
    return broker_thread->blocked || clock_ms() - broker_thread->probed_ms > STUCK_AFTER_MS;
}

void broker_thread_submit(struct broker_thread *broker_thread, uint64_t tag, struct buf job)
{
    thread_queue_post(&broker_thread->orders, queue_item_create(ORDER_SUBMIT, tag, job));
}

void broker_thread_forget(struct broker_thread *broker_thread, uint64_t tag)
{
    if (!thread_queue_withdraw(&broker_thread->orders, tag))
        thread_queue_post(&broker_thread->orders,
                          queue_item_create(ORDER_FORGET, tag, (struct buf){0}));
}
