#include "daemon/inbox.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/inbox_parts.h"
#include "daemon/schedule.h"

enum {
    WAIT_AGAIN_MS = 100,
    SHARED_FOR_MS = 600000,
    BULK_AHEAD_FOR_MS = 2000,
    SHORT_JOB_MS = 1000,
    LARGEST_FOR_MS = 60000,
};

struct inbox_item *inbox_find(const struct inbox *inbox, int64_t serial)
{
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->state.items, link)
        if (item->delivery.serial == serial)
            return item;
    return NULL;
}

static void end_sleep(struct inbox *inbox, struct inbox_item *item)
{
    if (!item || !item->is_waiting_read)
        return;
    item->not_before_ms = 0;
    pthread_cond_signal(&inbox->job_ready);
}

static void wake(void *context, int64_t serial)
{
    struct inbox *inbox = context;
    HOLD(&inbox->mutex);
    end_sleep(inbox, inbox_find(inbox, serial));
}

struct inbox *inbox_create(const struct worker_config *config)
{
    struct inbox *inbox = must_alloc(sizeof *inbox);
    *inbox = (struct inbox){
        .state.config = config,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .job_ready = PTHREAD_COND_INITIALIZER,
        .control_ready = PTHREAD_COND_INITIALIZER,
        .blob_request_ready = PTHREAD_COND_INITIALIZER,
        .wakeup = wakeup_create(),
    };
    TAILQ_INIT(&inbox->state.items);
    inbox->waker = waker_start(wake, inbox);
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    if (!inbox)
        return;
    waker_stop(inbox->waker);
    for (struct inbox_item *item = TAILQ_FIRST(&inbox->state.items), *next; item; item = next) {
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

bool inbox_in_outage(const struct inbox *inbox)
{
    return inbox->outages[OUTAGE_ENGINE] || inbox->outages[OUTAGE_DATABASE] ||
           inbox->outages[OUTAGE_AUDIT];
}

static struct job_start choose_job(const struct inbox *inbox, int64_t *wake_ms)
{
    if (inbox_in_outage(inbox))
        return (struct job_start){0};
    struct occupancy occupancy;
    occupancy_count(&occupancy, &inbox->state, clock_ms());
    return schedule_next_job(&inbox->state, &occupancy, wake_ms);
}

/* Wakes one thread if a job may start, now or at a known time. Each passes that on. */
void inbox_offer_job(struct inbox *inbox)
{
    int64_t wake_ms = INT64_MAX;
    if (choose_job(inbox, &wake_ms).item || wake_ms != INT64_MAX)
        pthread_cond_signal(&inbox->job_ready);
}

/* The intake may have a job to fetch for the room that has become free. */
static void offer_room(const struct inbox *inbox)
{
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++) {
        if (inbox->state.overflow[i].depth) {
            wakeup_signal(inbox->wakeup);
            return;
        }
    }
}

static void note_tenant(struct inbox *inbox, const struct inbox_item *item)
{
    if (inbox->last_tenant_hash && inbox->last_tenant_hash != item->tenant_hash)
        inbox->state.shared_until_ms = item->arrived_ms + SHARED_FOR_MS;
    inbox->last_tenant_hash = item->tenant_hash;
}

static void note_size(struct inbox *inbox, const struct inbox_item *item)
{
    size_t bytes = MAX(item->message.body.len, (size_t)1);
    if (bytes < inbox->state.largest_bytes && item->arrived_ms < inbox->largest_until_ms)
        return;
    if (bytes != inbox->state.largest_bytes)
        wakeup_signal(inbox->wakeup); /* The lookahead depends on it. */
    inbox->state.largest_bytes = bytes;
    inbox->largest_until_ms = item->arrived_ms + LARGEST_FOR_MS;
}

/* `newer` is on its way to an overflow queue, or has come from one. No more jobs are marked than
 * there are slots, or they could fill the lookahead and hide other tenants' jobs. */
void inbox_mark_overtaken(struct inbox *inbox, const struct inbox_item *newer)
{
    uint32_t left = inbox->state.config->concurrency;
    for (struct inbox_item *item = TAILQ_FIRST(&inbox->state.items); item != newer && left;
         item = TAILQ_NEXT(item, link)) {
        if (item->lane == LANE_JOBS && item->state == ITEM_QUEUED && !item->started &&
            !item->is_side_step && item->tenant_hash == newer->tenant_hash &&
            item->first_seen_ms <= newer->first_seen_ms) {
            item->overtaken = true;
            left--;
        }
    }
}

void inbox_insert(struct inbox *inbox, struct inbox_item *item)
{
    item->state = ITEM_QUEUED;
    item->arrived_ms = clock_ms();
    if (TAILQ_EMPTY(&inbox->state.items))
        inbox->state.busy_since_ms = item->arrived_ms;
    TAILQ_INSERT_TAIL(&inbox->state.items, item, link);
    if (item->lane == LANE_CONTROL) {
        pthread_cond_signal(&inbox->control_ready);
        return;
    }
    if (item->is_blob_request) {
        item->state = ITEM_AWAITS_STORE;
        pthread_cond_signal(&inbox->blob_request_ready);
        return;
    }
    if (item->lane == LANE_JOBS)
        note_tenant(inbox, item);
    if (item->fetched)
        inbox_mark_overtaken(inbox, item);
    note_size(inbox, item);
    inbox_offer_job(inbox);
}

void inbox_add(struct inbox *inbox, struct inbox_item *item)
{
    HOLD(&inbox->mutex);
    inbox_insert(inbox, item);
}

static void start_job(struct inbox *inbox, struct job_start start)
{
    struct inbox_item *item = start.item;
    item->state = ITEM_RUNNING;
    item->has_slot = start.with_slot;
    /* What it was given before its claim holds for the attempt that goes on from there. */
    item->delivery.spare_cpu = start.spare_cpu || (item->awaits_slot && item->delivery.spare_cpu);
    item->started = true;
    item->started_ms = clock_ms();
    item->awaits_slot = false;
    if (start.has_no_room_to_wait)
        item->delivery.sleep.has_no_room = true;
    if (!start.spare_slot && !item->is_side_step)
        inbox->state.turnover_ms = clock_ms();
    if (inbox_item_leads_backlog(item))
        offer_room(inbox);
}

/* It runs nothing more, so it needs no free slot. */
static struct inbox_item *await_open_step(struct inbox *inbox)
{
    for (;;) {
        struct inbox_item *first = NULL;
        struct inbox_item *item = NULL;
        TAILQ_FOREACH (item, &inbox->state.items, link)
            if (item->state == ITEM_QUEUED && inbox_item_is_open_step(item) &&
                (!first || item->not_before_ms < first->not_before_ms))
                first = item;
        if (!first)
            return NULL;
        if (first->not_before_ms <= clock_ms() && !inbox_in_outage(inbox)) {
            start_job(inbox, (struct job_start){.item = first, .with_slot = true});
            return first;
        }
        condition_wait_until(&inbox->job_ready, &inbox->mutex, clock_ms() + WAIT_AGAIN_MS);
    }
}

struct inbox_item *inbox_take_job(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    while (!inbox->draining) {
        int64_t wake_ms = clock_ms() + LONGEST_SLEEP_MS;
        struct job_start start = choose_job(inbox, &wake_ms);
        if (start.item) {
            start_job(inbox, start);
            inbox_offer_job(inbox);
            return start.item;
        }
        condition_wait_until(&inbox->job_ready, &inbox->mutex, wake_ms);
    }
    return await_open_step(inbox);
}

bool inbox_take_slot(struct inbox *inbox, struct inbox_item *item, int64_t claim_us)
{
    HOLD(&inbox->mutex);
    if (item->has_slot)
        return true;
    struct inbox_state *state = &inbox->state;
    state->round_trip_us = pace_next_round_trip_us(state->round_trip_us, claim_us);
    struct occupancy occupancy;
    occupancy_count(&occupancy, state, clock_ms());
    item->has_slot = schedule_has_slot_for(state, &occupancy, item);
    item->awaits_slot = !item->has_slot;
    return item->has_slot;
}

void inbox_leave_slot(struct inbox *inbox, struct inbox_item *item)
{
    HOLD(&inbox->mutex);
    item->has_slot = false;
    inbox_offer_job(inbox);
}

struct inbox_item *inbox_take_control(struct inbox *inbox, int64_t deadline_ms)
{
    HOLD(&inbox->mutex);
    do {
        struct inbox_item *item = NULL;
        TAILQ_FOREACH (item, &inbox->state.items, link) {
            if (item->lane == LANE_CONTROL && item->state == ITEM_QUEUED &&
                item->not_before_ms <= clock_ms()) {
                item->state = ITEM_REPLYING; /* It takes no slot. */
                return item;
            }
        }
    } while (condition_wait_until(&inbox->control_ready, &inbox->mutex, deadline_ms));
    return NULL;
}

struct inbox_item *inbox_take_blob_request(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    while (!inbox->draining) {
        struct inbox_item *item = NULL;
        TAILQ_FOREACH (item, &inbox->state.items, link) {
            if (item->state == ITEM_AWAITS_STORE) {
                item->state = ITEM_REPLYING; /* It takes no slot. */
                return item;
            }
        }
        pthread_cond_wait(&inbox->blob_request_ready, &inbox->mutex);
    }
    return NULL;
}

void inbox_requeue(struct inbox *inbox, struct inbox_item *item, bool delayed, bool waits)
{
    item->state = ITEM_QUEUED;
    item->has_slot = false;
    if (waits)
        item->waits = true;
    item->not_before_ms = delayed ? clock_ms() + WAIT_AGAIN_MS : 0;
    pthread_cond_signal(&inbox->job_ready);
    wakeup_signal(inbox->wakeup);
}

void inbox_put_back(struct inbox *inbox, struct inbox_item *item, bool waits)
{
    HOLD(&inbox->mutex);
    inbox_requeue(inbox, item, waits, waits);
}

void inbox_put_to_sleep(struct inbox *inbox, struct inbox_item *item)
{
    const struct delivery *delivery = &item->delivery;
    HOLD(&inbox->mutex);
    inbox_requeue(inbox, item, true, true);
    bool is_watched =
        delivery->sleep.has_fd && waker_watch(inbox->waker, delivery->sleep.fd, delivery->serial);
    if (is_watched && !inbox->draining && !delivery_is_cancelled(delivery))
        item->not_before_ms = delivery->sleep.until_ms;
}

void inbox_hand_back(struct inbox *inbox, struct inbox_item *item)
{
    HOLD(&inbox->mutex);
    item->handed_back = true;
    inbox_requeue(inbox, item, false, false);
}

void inbox_begin_reply(struct inbox *inbox, struct inbox_item *item)
{
    HOLD(&inbox->mutex);
    struct inbox_state *state = &inbox->state;
    int64_t now_ms = clock_ms();
    item->state = ITEM_REPLYING;
    if (item->is_side_step) {
        inbox_offer_job(inbox);
        return;
    }
    job_rate_add(&state->rate, now_ms);
    if (item->lane == LANE_JOBS)
        state->overflow[item->overflow_queue].short_until_ms =
            now_ms - item->started_ms < SHORT_JOB_MS ? now_ms + SHORT_JOB_MS : 0;
    if (item->lane == LANE_BULK) {
        job_rate_add(&state->bulk_rate, now_ms);
        uint32_t jobs = job_rate_per_period(&state->bulk_rate, now_ms);
        if (pace_overlap(jobs, state->round_trip_us, state->config->concurrency))
            inbox->bulk_ahead_until_ms = now_ms + BULK_AHEAD_FOR_MS;
    }
    offer_room(inbox);
}

void inbox_finish(struct inbox *inbox, struct inbox_item *item)
{
    HOLD(&inbox->mutex);
    item->state = ITEM_DONE;
    wakeup_signal(inbox->wakeup);
}

bool inbox_is_accepting(const struct inbox *inbox)
{
    return !inbox->draining && !inbox_in_outage(inbox);
}

bool inbox_holds(struct inbox *inbox, int64_t serial)
{
    HOLD(&inbox->mutex);
    return inbox_find(inbox, serial) != NULL;
}

void inbox_cancel(struct inbox *inbox, int64_t serial)
{
    HOLD(&inbox->mutex);
    struct inbox_item *item = inbox_find(inbox, serial);
    if (item)
        wakeup_signal(item->delivery.cancel_fd);
    end_sleep(inbox, item);
}

void inbox_cancel_running(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->state.items, link) {
        item->handed_back = true;
        if (item->state == ITEM_RUNNING)
            wakeup_signal(item->delivery.cancel_fd);
    }
    wakeup_signal(inbox->wakeup);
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
    if (!inbox_in_outage(inbox))
        inbox->outage_began_ms = clock_ms();
    inbox->outages[outage] = cause != NULL;
    pthread_cond_broadcast(&inbox->job_ready);
    wakeup_signal(inbox->wakeup);
}

void inbox_drain(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    inbox->draining = true;
    struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->state.items, link)
        end_sleep(inbox, item);
    pthread_cond_broadcast(&inbox->blob_request_ready);
    pthread_cond_broadcast(&inbox->job_ready);
    wakeup_signal(inbox->wakeup);
}

struct inbox_stats inbox_stats(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    struct occupancy occupancy;
    occupancy_count(&occupancy, &inbox->state, clock_ms());
    struct inbox_stats stats = {
        .lookahead = occupancy_lookahead(&occupancy, &inbox->state),
        .draining = inbox->draining,
        .accepting = inbox_is_accepting(inbox),
        .takes_bulk_ahead = clock_ms() < inbox->bulk_ahead_until_ms,
    };
    for (size_t i = 0; i < OVERFLOW_QUEUES; i++)
        stats.overflow += inbox->state.overflow[i].depth;
    memcpy(stats.outages, inbox->outages, sizeof stats.outages);
    const struct inbox_item *item = NULL;
    TAILQ_FOREACH (item, &inbox->state.items, link) {
        if (item->lane != LANE_CONTROL)
            stats.held++;
        if (item->state == ITEM_RUNNING)
            stats.running++;
        if (item->waits && !item->is_side_step)
            stats.waiting[item->lane]++;
        else if (item->waits && !item->from_peer)
            stats.waiting_side_steps[item->lane]++;
    }
    stats.busy_slots = MIN(occupancy.running, inbox->state.config->concurrency);
    stats.waiting_reads = occupancy.side.reads;
    return stats;
}
