#include "replay/replay.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cancel.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/number_set.h"
#include "common/thread.h"
#include "db/cursor.h"
#include "replay/send.h"
#include "replay/slot.h"

enum {
    MAX_SESSIONS = 2, /* Each holds a container, and counts against the workers' limit. */
    MAX_BYTES_IN_FLIGHT = 64 * 1024 * 1024,
    CLOSING_MS = 5000,
};

struct replay_scheduler {
    struct replay replay;
    struct replay_slot *slots;
    size_t slot_count;
    struct number_set sessions_seen; /* By session_run. */
};

/* What the slots hold at one moment. */
struct replay_load {
    size_t jobs, sessions, bytes;
};

static struct replay_load load_of(const struct replay_scheduler *scheduler)
{
    struct replay_load load = {0};
    for (const struct replay_slot *slot = scheduler->slots;
         slot < scheduler->slots + scheduler->slot_count; slot++) {
        if (slot->task != TASK_NONE)
            load.jobs++;
        if (slot->lineage)
            load.sessions++;
        load.bytes += slot->job_bytes;
    }
    return load;
}

static struct replay_slot *find_free_slot(const struct replay_scheduler *scheduler)
{
    struct replay_slot *slot = scheduler->slots;
    while (slot->task != TASK_NONE)
        slot++;
    return slot;
}

static struct replay_slot *find_slot(const struct replay_scheduler *scheduler, uint64_t tag)
{
    for (size_t i = 0; i < scheduler->slot_count; i++)
        if (scheduler->slots[i].tag == tag)
            return &scheduler->slots[i];
    return NULL;
}

static bool is_interrupted(const struct replay_scheduler *scheduler)
{
    return fd_wait_readable(scheduler->replay.options->interrupt_fd, 0);
}

/* Lowers the timeout to the end of the next wait. */
static bool resume_due_slots(struct replay_scheduler *scheduler, int *timeout_ms, struct error *err)
{
    for (size_t i = 0; i < scheduler->slot_count; i++) {
        struct replay_slot *slot = &scheduler->slots[i];
        if (slot->task == TASK_WAIT && !clock_left_ms(slot->due_ms) &&
            !replay_slot_resume(&scheduler->replay, slot, err))
            return false;
        if (slot->task == TASK_WAIT)
            *timeout_ms = (int)MIN(*timeout_ms, clock_left_ms(slot->due_ms));
    }
    return true;
}

/* Sends what is due, and handles one result if it comes in time. */
static bool send_and_receive(struct replay_scheduler *scheduler, int timeout_ms, int interrupt_fd,
                             struct error *err)
{
    struct client_result answer = {0};
    if (!resume_due_slots(scheduler, &timeout_ms, err) ||
        !client_await(scheduler->replay.client, timeout_ms, interrupt_fd, &answer, err))
        return false;
    AUTO_BUF struct buf text = answer.result;
    struct replay_slot *slot = answer.arrived ? find_slot(scheduler, answer.tag) : NULL;
    if (!slot)
        return true;
    AUTO_ARENA struct arena arena = {0};
    struct result_view result = result_view_decode(buf_span(&text), &arena);
    return replay_slot_take_result(&scheduler->replay, slot, &result, err);
}

/* Waits until the load is below `bound` in every way, or for an interrupt. */
static bool await_load_below(struct replay_scheduler *scheduler, struct replay_load bound,
                             struct error *err)
{
    for (int timeout_ms = 0;; timeout_ms = BROKER_POLL_MS) {
        if (!send_and_receive(scheduler, timeout_ms, scheduler->replay.options->interrupt_fd, err))
            return false;
        struct replay_load load = load_of(scheduler);
        if (is_interrupted(scheduler) ||
            (load.jobs < bound.jobs && load.sessions < bound.sessions && load.bytes < bound.bytes))
            return true;
    }
}

static bool replay_all(struct replay_scheduler *scheduler, struct error *err)
{
    const struct replay_options *options = scheduler->replay.options;
    AUTO_CURSOR struct cursor cursor = {
        .db = scheduler->replay.db,
        .filter = options->filter,
        .oldest_first = true,
        .with_content = true,
        .limit = options->limit,
    };
    const struct replay_load no_job_left = {.jobs = 1, .sessions = SIZE_MAX, .bytes = SIZE_MAX};
    for (;;) {
        struct record record;
        if (!cursor_next(&cursor, &record, err))
            return false;
        if (!record.fields[RECORD_RUN].data)
            return await_load_below(scheduler, no_job_left, err);
        int64_t session_run = record_int(&record, RECORD_SESSION_RUN);
        if (session_run && !number_set_add(&scheduler->sessions_seen, (uint64_t)session_run))
            continue;
        struct replay_load bound = {
            .jobs = scheduler->slot_count,
            .sessions = session_run ? MAX_SESSIONS : SIZE_MAX,
            .bytes = MAX_BYTES_IN_FLIGHT,
        };
        if (!await_load_below(scheduler, bound, err))
            return false;
        if (is_interrupted(scheduler))
            return true;
        if (!replay_slot_start(&scheduler->replay, find_free_slot(scheduler), &record, err))
            return false;
    }
}

static void cancel_slots(const struct replay_scheduler *scheduler, const struct config *config)
{
    AUTO_ARENA struct arena arena = {0};
    struct cancellation *cancellations =
        arena_alloc(&arena, scheduler->slot_count * sizeof *cancellations);
    size_t count = 0;
    for (size_t i = 0; i < scheduler->slot_count; i++) {
        const struct replay_slot *slot = &scheduler->slots[i];
        struct replay_name id = replay_name(&scheduler->replay, slot->tag);
        if (slot->task == TASK_REPEAT)
            cancellations[count++].request = (struct cancel_request){
                .tenant = slot->tenant,
                .id = arena_copy(&arena, span_of(id.text)),
            };
    }
    struct error err = {0};
    if (count && !cancel_jobs(config, cancellations, count, &err))
        log_warn("cannot cancel the jobs that were sent: %s", err.message);
}

/* A session that cannot be closed now ends by its idle timeout. */
static void abandon_slots(struct replay_scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->slot_count; i++)
        replay_slot_abandon(&scheduler->replay, &scheduler->slots[i]);
    struct error ignored = {0};
    int64_t deadline_ms = clock_ms() + CLOSING_MS;
    while (load_of(scheduler).jobs && clock_left_ms(deadline_ms) &&
           send_and_receive(scheduler, BROKER_POLL_MS, -1, &ignored))
        continue;
}

bool replay_runs(const struct config *config, struct db *db, const struct replay_options *options,
                 struct error *err)
{
    struct client *client = client_open(config, QUEUE_BULK, err);
    if (!client)
        return false;
    struct replay_scheduler scheduler = {
        .replay = {.db = db, .client = client, .options = options},
        .slots = must_alloc(options->in_flight * sizeof(struct replay_slot)),
        .slot_count = options->in_flight,
    };
    text_format(scheduler.replay.name, sizeof scheduler.replay.name, "%016" PRIx64, random_u64());
    bool ok = replay_all(&scheduler, err);
    cancel_slots(&scheduler, config);
    abandon_slots(&scheduler);
    for (size_t i = 0; i < scheduler.slot_count; i++)
        replay_slot_free(&scheduler.slots[i]);
    free(scheduler.slots);
    number_set_free(&scheduler.sessions_seen);
    client_close(client);
    return ok;
}
