#include "daemon/inbox.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "daemon/outgoing.h"

enum {
    WAIT_AGAIN_MS = 100,
    /* A short outage is sat out, which spends none of a job's deliveries. */
    HOLD_IN_OUTAGE_MS = 10000,
    /* So that a steady stream of ordinary jobs cannot keep a bulk one past its deadline. */
    BULK_PATIENCE_MS = 10000,
    /* Jobs that came back this often run one at a time, so that one that kills its worker does
     * not take the same neighbours down with it each time. */
    SUSPECT_REDELIVERIES = 2,
};

struct inbox {
    const struct worker_config *config;
    pthread_mutex_t mutex;
    pthread_cond_t job_ready, control_ready;
    int wakeup;
    TAILQ_HEAD(, task) tasks; /* In order of arrival. */
    bool outages[OUTAGE_COUNT], draining;
    int64_t outage_began_ms;
};

struct inbox *inbox_create(const struct worker_config *config)
{
    struct inbox *inbox = must_alloc(sizeof *inbox);
    *inbox = (struct inbox){config, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                            PTHREAD_COND_INITIALIZER, .wakeup = wakeup_create()};
    TAILQ_INIT(&inbox->tasks);
    return inbox;
}

void task_free(struct task *task)
{
    fd_release(&task->delivery.cancel_fd);
    output_target_release(task->target);
    delivery_free(&task->delivery);
    buf_free(&task->relayed.answer);
    buf_free(&task->message.body);
    free(task);
}

void inbox_free(struct inbox *inbox)
{
    if (!inbox)
        return;
    for (struct task *task = TAILQ_FIRST(&inbox->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        task_free(task);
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

void inbox_add(struct inbox *inbox, struct task *task)
{
    HOLD(&inbox->mutex);
    task->state = TASK_QUEUED;
    task->arrived_ms = clock_ms();
    TAILQ_INSERT_TAIL(&inbox->tasks, task, link);
    pthread_cond_signal(task->lane == LANE_CONTROL ? &inbox->control_ready : &inbox->job_ready);
}

static bool is_suspect(const struct task *task)
{
    return task->delivery.redeliveries >= SUSPECT_REDELIVERIES;
}

struct room {
    bool for_bulk, for_suspect;
};

static struct room find_room(const struct inbox *inbox)
{
    size_t bulk = 0;
    size_t suspects = 0;
    const struct task *task = NULL;
    TAILQ_FOREACH (task, &inbox->tasks, link) {
        bulk += task->state == TASK_RUNNING && task->lane == LANE_BULK;
        suspects += task->state == TASK_RUNNING && is_suspect(task);
    }
    return (struct room){bulk < inbox->config->concurrency - inbox->config->reserved_slots,
                         suspects == 0};
}

/* Lowers *wake_ms to when a task that is resting may run. */
static struct task *choose_job(const struct inbox *inbox, int64_t *wake_ms)
{
    int64_t now_ms = clock_ms();
    struct room room = find_room(inbox);
    struct task *first_bulk = NULL;
    struct task *task = NULL;
    TAILQ_FOREACH (task, &inbox->tasks, link) {
        if (task->state != TASK_QUEUED || task->lane == LANE_CONTROL ||
            (task->lane == LANE_BULK && !room.for_bulk) || (is_suspect(task) && !room.for_suspect))
            continue;
        if (task->not_before_ms > now_ms)
            *wake_ms = MIN(*wake_ms, task->not_before_ms);
        else if (task->lane == LANE_JOBS || now_ms - task->arrived_ms > BULK_PATIENCE_MS)
            return task;
        else
            first_bulk = first_bulk ?: task;
    }
    return first_bulk;
}

struct task *inbox_take_job(struct inbox *inbox)
{
    HOLD(&inbox->mutex);
    while (!inbox->draining) {
        int64_t wake_ms = clock_ms() + 1000;
        struct task *task = in_outage(inbox) ? NULL : choose_job(inbox, &wake_ms);
        if (task) {
            task->state = TASK_RUNNING;
            if (choose_job(inbox, &wake_ms))
                pthread_cond_signal(&inbox->job_ready);
            return task;
        }
        condition_wait_until(&inbox->job_ready, &inbox->mutex, wake_ms);
    }
    return NULL;
}

struct task *inbox_take_control(struct inbox *inbox, int64_t deadline_ms)
{
    HOLD(&inbox->mutex);
    do {
        struct task *task = NULL;
        TAILQ_FOREACH (task, &inbox->tasks, link) {
            if (task->lane == LANE_CONTROL && task->state == TASK_QUEUED &&
                task->not_before_ms <= clock_ms()) {
                task->state = TASK_REPLYING; /* It takes no slot. */
                return task;
            }
        }
    } while (condition_wait_until(&inbox->control_ready, &inbox->mutex, deadline_ms));
    return NULL;
}

static void put_back(struct inbox *inbox, struct task *task, bool rests, bool waits)
{
    task->state = TASK_QUEUED;
    task->waits |= waits;
    task->not_before_ms = rests ? clock_ms() + WAIT_AGAIN_MS : 0;
    pthread_cond_signal(&inbox->job_ready);
    wakeup_signal(inbox->wakeup);
}

void inbox_put_back(struct inbox *inbox, struct task *task, bool waits)
{
    HOLD(&inbox->mutex);
    put_back(inbox, task, waits, waits);
}

static void adopt_answer(struct task *task)
{
    buf_free(&task->delivery.reply);
    task->delivery.reply = task->relayed.answer;
    task->relayed.answer = (struct buf){0};
    task->state = TASK_REPLYING;
}

bool inbox_await_peer(struct inbox *inbox, struct task *task, bool waits)
{
    HOLD(&inbox->mutex);
    bool answered = task->relayed.answer.len;
    if (answered)
        adopt_answer(task);
    else
        put_back(inbox, task, true, waits);
    return answered;
}

static struct task *find_unanswered(const struct inbox *inbox, int64_t serial)
{
    struct task *task = NULL;
    TAILQ_FOREACH (task, &inbox->tasks, link)
        if (task->delivery.serial == serial && task->relayed.sent && task->state <= TASK_RUNNING)
            break;
    return task;
}

struct task *inbox_answer_for_peer(struct inbox *inbox, int64_t serial, struct buf *answer)
{
    HOLD(&inbox->mutex);
    struct task *task = find_unanswered(inbox, serial);
    if (!task || task->relayed.answer.len || answer->len == 0)
        return NULL;
    task->relayed.answer = *answer;
    *answer = (struct buf){0};
    if (task->state == TASK_RUNNING)
        return NULL;
    adopt_answer(task);
    return task;
}

bool inbox_has_copy(struct inbox *inbox, const struct message *message)
{
    const struct correlation_id *wanted = &message->correlation_id;
    HOLD(&inbox->mutex);
    const struct task *task = NULL;
    TAILQ_FOREACH (task, &inbox->tasks, link) {
        const struct correlation_id *own = &task->message.correlation_id;
        if (task->from_peer && strcmp(task->message.reply_to, message->reply_to) == 0 &&
            own->len == wanted->len && memcmp(own->bytes, wanted->bytes, own->len) == 0)
            return true;
    }
    return false;
}

void inbox_visit(struct inbox *inbox, int64_t serial, void (*visit)(struct task *, void *),
                 void *context)
{
    HOLD(&inbox->mutex);
    struct task *task = find_unanswered(inbox, serial);
    if (task)
        visit(task, context);
}

void inbox_begin_reply(struct inbox *inbox, struct task *task)
{
    HOLD(&inbox->mutex);
    task->state = TASK_REPLYING;
}

void inbox_finish(struct inbox *inbox, struct task *task)
{
    HOLD(&inbox->mutex);
    task->state = TASK_DONE;
    wakeup_signal(inbox->wakeup);
}

static bool should_go_back(const struct inbox *inbox, const struct task *task, uint64_t connection,
                           bool may_requeue)
{
    if (task->state != TASK_QUEUED)
        return false;
    if (task->lane == LANE_CONTROL)
        return inbox->draining; /* Its queue does not outlive the connection. */
    bool long_outage = in_outage(inbox) && clock_ms() - inbox->outage_began_ms > HOLD_IN_OUTAGE_MS;
    return task->connection != connection || (may_requeue && (inbox->draining || long_outage));
}

struct task *inbox_take_to_settle(struct inbox *inbox, uint64_t connection, bool may_requeue)
{
    HOLD(&inbox->mutex);
    struct task *task = NULL;
    TAILQ_FOREACH (task, &inbox->tasks, link) {
        if (task->state == TASK_DONE || should_go_back(inbox, task, connection, may_requeue)) {
            TAILQ_REMOVE(&inbox->tasks, task, link);
            return task;
        }
    }
    return NULL;
}

bool inbox_holds(struct inbox *inbox, int64_t serial)
{
    HOLD(&inbox->mutex);
    const struct task *task = NULL;
    TAILQ_FOREACH (task, &inbox->tasks, link)
        if (task->delivery.serial == serial)
            return true;
    return false;
}

void inbox_cancel(struct inbox *inbox, int64_t serial)
{
    HOLD(&inbox->mutex);
    const struct task *task = NULL;
    TAILQ_FOREACH (task, &inbox->tasks, link)
        if (serial ? task->delivery.serial == serial : task->state == TASK_RUNNING)
            wakeup_signal(task->delivery.cancel_fd);
}

void inbox_set_outage(struct inbox *inbox, enum outage outage, const struct error *cause)
{
    static const char *const names[] = {"Docker", "the database", "the audit"};
    HOLD(&inbox->mutex);
    if (inbox->outages[outage] == (cause != NULL))
        return;
    if (cause)
        log_warn("jobs wait in the queue: %s", cause->message);
    else
        log_info("%s is back", names[outage]);
    if (!in_outage(inbox))
        inbox->outage_began_ms = clock_ms();
    inbox->outages[outage] = cause;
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
        .outages = {inbox->outages[OUTAGE_ENGINE], inbox->outages[OUTAGE_DATABASE],
                    inbox->outages[OUTAGE_AUDIT]},
        .draining = inbox->draining,
        .accepting = !inbox->draining && !in_outage(inbox),
    };
    const struct task *task = NULL;
    TAILQ_FOREACH (task, &inbox->tasks, link) {
        stats.held += task->lane != LANE_CONTROL;
        stats.running += task->state == TASK_RUNNING;
        stats.waiting[task->lane] += task->waits;
    }
    return stats;
}
