#include "replay/replay.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "client/cancel.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "db/cursor.h"
#include "replay/slot.h"

enum {
    MAX_SESSIONS = 2, /* Each holds a container, and counts against the workers' limit. */
    MAX_BYTES_IN_FLIGHT = 64 * 1024 * 1024,
    CLOSING_MS = 5000,
};

struct driver {
    struct replay replay;
    struct replay_slot *slots;
    size_t slot_count;
    void *sessions_seen; /* A tree of session_run. */
};

struct load {
    size_t jobs, sessions, bytes;
};

static struct load load_of(const struct driver *driver)
{
    struct load load = {0};
    for (const struct replay_slot *slot = driver->slots; slot < driver->slots + driver->slot_count;
         slot++) {
        load.jobs += slot->tag != 0;
        load.sessions += slot->steps != NULL;
        load.bytes += slot->job_bytes;
    }
    return load;
}

/* Tag 0 finds a free one. */
static struct replay_slot *find_slot(const struct driver *driver, uint64_t tag)
{
    for (size_t i = 0; i < driver->slot_count; i++)
        if (driver->slots[i].tag == tag)
            return &driver->slots[i];
    return NULL;
}

static int compare_runs(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static bool is_first_sight(struct driver *driver, int64_t session_run)
{
    if (tfind(&session_run, &driver->sessions_seen, compare_runs))
        return false;
    int64_t *key = must_alloc(sizeof *key);
    *key = session_run;
    if (!tsearch(key, &driver->sessions_seen, compare_runs))
        abort(); /* Out of memory. */
    return true;
}

static bool is_interrupted(const struct driver *driver)
{
    return fd_wait_readable(driver->replay.options->interrupt_fd, 0);
}

/* Sends what is due, and handles one result if it comes in time. */
static bool exchange(struct driver *driver, int timeout_ms, int interrupt_fd, struct error *err)
{
    struct answer answer = {0};
    if (!client_await(driver->replay.client, timeout_ms, interrupt_fd, &answer, err))
        return false;
    struct replay_slot *slot = answer.arrived ? find_slot(driver, answer.tag) : NULL;
    bool ok =
        !slot || replay_slot_take_result(&driver->replay, slot, buf_span(&answer.result), err);
    buf_free(&answer.result);
    return ok;
}

/* Waits until the load is below `bound` in every way, or for an interrupt. */
static bool await_load_below(struct driver *driver, struct load bound, struct error *err)
{
    for (int timeout_ms = 0;; timeout_ms = BROKER_POLL_MS) {
        if (!exchange(driver, timeout_ms, driver->replay.options->interrupt_fd, err))
            return false;
        struct load load = load_of(driver);
        if (is_interrupted(driver) ||
            (load.jobs < bound.jobs && load.sessions < bound.sessions && load.bytes < bound.bytes))
            return true;
    }
}

static bool replay_all(struct driver *driver, struct error *err)
{
    const struct replay_options *options = driver->replay.options;
    AUTO_CURSOR struct cursor cursor = {driver->replay.db, options->filter, .oldest_first = true,
                                        .with_content = true, .limit = options->limit};
    for (;;) {
        struct record record;
        if (!cursor_next(&cursor, &record, err))
            return false;
        if (!record.fields[RECORD_RUN].data)
            return await_load_below(driver, (struct load){1, SIZE_MAX, SIZE_MAX}, err);
        int64_t session_run = record_int(&record, RECORD_SESSION_RUN);
        if (session_run && !is_first_sight(driver, session_run))
            continue;
        struct load room = {driver->slot_count, session_run ? MAX_SESSIONS : SIZE_MAX,
                            MAX_BYTES_IN_FLIGHT};
        if (!await_load_below(driver, room, err))
            return false;
        if (is_interrupted(driver))
            return true;
        if (!replay_slot_start(&driver->replay, find_slot(driver, 0), &record, err))
            return false;
    }
}

static void cancel_slots(const struct driver *driver, const struct config *config)
{
    AUTO_ARENA struct arena arena = {0};
    struct cancellation *items = arena_alloc(&arena, driver->slot_count * sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < driver->slot_count; i++) {
        const struct replay_slot *slot = &driver->slots[i];
        struct replay_name id = replay_name(&driver->replay, slot->tag);
        if (slot->tag && slot->original)
            items[count++].request =
                (struct cancel_request){slot->tenant, arena_copy(&arena, span_of(id.text))};
    }
    struct error err = {0};
    if (count && !cancel_jobs(config, items, count, &err))
        log_warn("cannot cancel the jobs that were sent: %s", err.message);
}

/* A session that cannot be closed now ends by its idle timeout. */
static void abandon_slots(struct driver *driver)
{
    for (size_t i = 0; i < driver->slot_count; i++)
        replay_slot_abandon(&driver->replay, &driver->slots[i]);
    struct error ignored = {0};
    int64_t deadline_ms = clock_ms() + CLOSING_MS;
    while (load_of(driver).jobs && clock_left_ms(deadline_ms) &&
           exchange(driver, BROKER_POLL_MS, -1, &ignored))
        continue;
}

bool replay_runs(const struct config *config, struct db *db, const struct replay_options *options,
                 struct error *err)
{
    struct client *client = client_open(config, QUEUE_BULK, err);
    if (!client)
        return false;
    struct driver driver = {
        .replay = {db, client, .options = options},
        .slots = must_alloc(options->in_flight * sizeof(struct replay_slot)),
        .slot_count = options->in_flight,
    };
    text_format(driver.replay.name, sizeof driver.replay.name, "%016" PRIx64, random_u64());
    bool ok = replay_all(&driver, err);
    cancel_slots(&driver, config);
    abandon_slots(&driver);
    for (size_t i = 0; i < driver.slot_count; i++)
        replay_slot_free(&driver.slots[i]);
    free(driver.slots);
    tdestroy(driver.sessions_seen, free);
    client_close(client);
    return ok;
}
