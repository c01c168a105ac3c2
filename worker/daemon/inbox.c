#include "daemon/inbox.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/schedule.h"

enum { WAIT_AGAIN_MS = 100, LONGEST_SLEEP_MS = 1000 };

struct inbox {
    const struct worker_config *config;
    pthread_mutex_t mutex;
    pthread_cond_t job_ready, control_ready;
    int wakeup;
    struct inbox_items items; /* In order of arrival. */
    bool outages[OUTAGE_COUNT], draining;
    int64_t outage_began_ms;
};

struct inbox *inbox_create(const struct worker_config *config)
{
    struct inbox *inbox = must_alloc(sizeof *inbox);
    *inbox = (struct inbox){
        .config = config,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .job_ready = PTHREAD_COND_INITIALIZER,
        .control_ready = PTHREAD_COND_INITIALIZER,
        .wakeup = wakeup_create(),
    };
    TAILQ_INIT(&inbox->items);
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    if (!inbox)
        return;
    for (struct inbox_item *item = TAILQ_FIRST(&inbox->items), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        inbox_item_free(item);
    }
    fd_release(&inbox->wakeup);
    free(inbox);
}

int inbox_wakeup_fd(const struct inbox *inbox)
{
    return inbox->wakeup;
}

static bool in_outage(const struct inbox *inbox)
{
    return inbox->outages[OUTAGE_ENGINE] || inbox->outages[OUTAGE_DATABASE] ||
           inbox->outages[OUTAGE_AUDIT];
}

void inbox_add(struct inbox *inbox, struct inbox_item *item)
{
    HOLD(&inbox->mutex);
    item->state = ITEM_QUEUED;
    item->arrived_ms = clock_ms();
    TAILQ_INSERT_TAIL(&inbox->items, item, link);
    pthread_cond_signal(item->lane == LANE_CONTROL ? &inbox->control_ready : &inbox->job_ready);
}

static struct inbox_item *choose_job(const struct inbox *inbox, int64_t *wake_ms)
{
    if (in_outage(inbox))
        return NULL;
    return schedule_next_job(&inbox->items, inbox->config, clock_ms(), wake_ms);
}

struct inbox_item *inbox_take_job(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    while (!inbox->draining) {
        int64_t wake_ms = clock_ms() + LONGEST_SLEEP_MS;
        struct inbox_item *item = choose_job(inbox, &wake_ms);
        if (item) {
            item->state = ITEM_RUNNING;
            /* A signal wakes only one slot, so each passes it on while there is work. */
            if (choose_job(inbox, &wake_ms))
                pthread_cond_signal(&inbox->job_ready);
            return item;
        }
        condition_wait_until(&inbox->job_ready, &inbox->mutex, wake_ms);
    }
    return NULL;
}

struct inbox_item *inbox_take_control(struct inbox *inbox, int64_t deadline_ms)
{
    HOLD(&inbox->mutex);
    do {
        struct inbox_item *item = NULL;
        TAILQ_FOREACH (item, &inbox->items, link) {
            if (item->lane == LANE_CONTROL && item->state == ITEM_QUEUED &&
                item->not_before_ms <= clock_ms()) {
                item->state = ITEM_REPLYING; /* It takes no slot. */
                return item;
            }
        }
    } while (condition_wait_until(&inbox->control_ready, &inbox->mutex, deadline_ms));
    return NULL;
}

static void put_back(struct inbox *inbox, struct inbox_item *item, bool delayed, bool waits)
{
    item->state = ITEM_QUEUED;
    if (waits)
        item->waits = true;
    item->not_before_ms = delayed ? clock_ms() + WAIT_AGAIN_MS : 0;
    pthread_cond_signal(&inbox->job_ready);
    wakeup_signal(inbox->wakeup);
}

void inbox_put_back(struct inbox *inbox, struct inbox_item *item, bool waits)
{
    HOLD(&inbox->mutex);
    put_back(inbox, item, waits, waits);
}

static void adopt_answer(struct inbox_item *item)
{
    buf_free(&item->delivery.reply);
    item->delivery.reply = item->forward.answer;
    item->forward.answer = (struct buf){0};
    item->state = ITEM_REPLYING;
}

bool inbox_await_peer(struct inbox *inbox, struct inbox_item *item, bool waits)
{
    HOLD(&inbox->mutex);
    if (item->forward.answer.len) {
        adopt_answer(item);
        return true;
    }
    put_back(inbox, item, true, waits);
    return false;
}

static struct inbox_item *find_item(const struct inbox *inbox, int64_t serial)
{
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->items, link)
        if (item->delivery.serial == serial)
            return item;
    return NULL;
}

static struct inbox_item *find_unanswered(const struct inbox *inbox, int64_t serial)
{
    struct inbox_item *item = find_item(inbox, serial);
    if (!item || !item->forward.sent)
        return NULL;
    return item->state == ITEM_QUEUED || item->state == ITEM_RUNNING ? item : NULL;
}

struct inbox_item *inbox_accept_peer_answer(struct inbox *inbox, int64_t serial, struct buf *answer)
{
    HOLD(&inbox->mutex);
    struct inbox_item *item = find_unanswered(inbox, serial);
    if (!item || item->forward.answer.len || answer->len == 0)
        return NULL;
    item->forward.answer = *answer;
    *answer = (struct buf){0};
    if (item->state == ITEM_RUNNING)
        return NULL; /* Its slot finds the answer in inbox_await_peer. */
    adopt_answer(item);
    return item;
}

bool inbox_has_copy(struct inbox *inbox, const struct broker_message *message)
{
    const struct correlation_id *wanted = &message->correlation_id;
    HOLD(&inbox->mutex);
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->items, link) {
        const struct correlation_id *own = &item->message.correlation_id;
        if (item->from_peer && strcmp(item->message.reply_to, message->reply_to) == 0 &&
            own->len == wanted->len && memcmp(own->bytes, wanted->bytes, own->len) == 0)
            return true;
    }
    return false;
}

void inbox_visit_forwarded(struct inbox *inbox, int64_t serial,
                           void (*visit)(struct inbox_item *item, void *context), void *context)
{
    HOLD(&inbox->mutex);
    struct inbox_item *item = find_unanswered(inbox, serial);
    if (item)
        visit(item, context);
}

void inbox_begin_reply(struct inbox *inbox, struct inbox_item *item)
{
    HOLD(&inbox->mutex);
    item->state = ITEM_REPLYING;
}

void inbox_finish(struct inbox *inbox, struct inbox_item *item)
{
    HOLD(&inbox->mutex);
    item->state = ITEM_DONE;
    wakeup_signal(inbox->wakeup);
}

struct inbox_item *inbox_take_to_settle(struct inbox *inbox, uint64_t connection, bool consuming)
{
    HOLD(&inbox->mutex);
    struct requeue_conditions conditions = {
        .connection = connection,
        .consuming = consuming,
        .draining = inbox->draining,
        .outage_ms = in_outage(inbox) ? clock_ms() - inbox->outage_began_ms : 0,
    };
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->items, link) {
        if (item->state == ITEM_DONE || schedule_should_give_back(item, &conditions)) {
            TAILQ_REMOVE(&inbox->items, item, link);
            return item;
        }
    }
    return NULL;
}

bool inbox_holds(struct inbox *inbox, int64_t serial)
{
    HOLD(&inbox->mutex);
    return find_item(inbox, serial) != NULL;
}

void inbox_cancel(struct inbox *inbox, int64_t serial)
{
    HOLD(&inbox->mutex);
    const struct inbox_item *item = find_item(inbox, serial);
    if (item)
        wakeup_signal(item->delivery.cancel_fd);
}

void inbox_cancel_running(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->items, link)
        if (item->state == ITEM_RUNNING)
            wakeup_signal(item->delivery.cancel_fd);
}

void inbox_set_outage(struct inbox *inbox, enum outage outage, const struct error *cause)
{
    static const char *const names[OUTAGE_COUNT] = {
        [OUTAGE_ENGINE] = "Docker",
        [OUTAGE_DATABASE] = "the database",
        [OUTAGE_AUDIT] = "the audit",
    };
    HOLD(&inbox->mutex);
    if (inbox->outages[outage] == (cause != NULL))
        return;
    if (cause)
        log_warn("jobs wait in the queue: %s", cause->message);
    else
        log_info("%s is back", names[outage]);
    if (!in_outage(inbox))
        inbox->outage_began_ms = clock_ms();
    inbox->outages[outage] = cause != NULL;
    pthread_cond_broadcast(&inbox->job_ready);
    wakeup_signal(inbox->wakeup);
}

void inbox_drain(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    inbox->draining = true;
    pthread_cond_broadcast(&inbox->job_ready);
    wakeup_signal(inbox->wakeup);
}

struct inbox_stats inbox_stats(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    struct inbox_stats stats = {
        .draining = inbox->draining,
        .accepting = !inbox->draining && !in_outage(inbox),
    };
    memcpy(stats.outages, inbox->outages, sizeof stats.outages);
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->items, link) {
        if (item->lane != LANE_CONTROL)
            stats.held++;
        if (item->state == ITEM_RUNNING)
            stats.running++;
        if (item->waits)
            stats.waiting[item->lane]++;
    }
    return stats;
}
