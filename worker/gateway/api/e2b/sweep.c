#include "gateway/api/e2b/sweep.h"

#include <stdlib.h>

#include "client/cancel.h"
#include "common/clock.h"
#include "common/json_write.h"
#include "common/log.h"
#include "common/timestamp.h"
#include "db/e2b_sandboxes.h"
#include "gateway/pending_jobs.h"
#include "gateway/services.h"

enum { EVERY_MS = 1000, AFTER_FAILURE_MS = 5000, MOST_ROWS = 200 };
/* A row may ask for two steps, and a leftover for one. */
enum { MOST_STEPS_PER_ROW = 3 };
/* Half of the database's e2b_step_time(), which leaves room for clocks that differ. */
enum { STEP_DEADLINE_MS = 5 * 60 * 1000 };

struct sweep_work {
    const struct gateway_services *services;
    struct arena arena;
    size_t most_rows;
    struct e2b_chore *chores;
    size_t count;
    bool ok;
};

void e2b_put_deadline(struct buf *step)
{
    char deadline[TIMESTAMP_SIZE];
    timestamp_format(clock_wall_ms() + STEP_DEADLINE_MS, deadline);
    json_put_text(step, "deadline", deadline);
}

static bool cancel_turns(struct sweep_work *work, struct error *err)
{
    struct cancellation *turns = arena_alloc(&work->arena, (work->count + 1) * sizeof *turns);
    size_t count = 0;
    for (const struct e2b_chore *chore = work->chores; chore < work->chores + work->count; chore++)
        if (chore->turn_id)
            turns[count++].request =
                (struct cancel_request){.tenant = chore->tenant, .id = chore->turn_id};
    return count == 0 || cancel_record(work->services->config, turns, count, err);
}

/* On a database thread. */
static void find_chores(void *context)
{
    struct sweep_work *work = context;
    struct e2b_table table = {.db = db_threads_pool(work->services->db_threads),
                              .arena = &work->arena};
    struct error err = {0};
    work->ok = e2b_rows_sweep(table, work->services->config->queue.prefix, work->most_rows,
                              &work->chores, &work->count, &err) &&
               cancel_turns(work, &err);
    if (!work->ok)
        log_debug("cannot sweep E2B's sandboxes: %s", err.message);
}

static void send_step(struct pending_jobs *jobs, const struct e2b_chore *chore)
{
    struct buf step = pending_jobs_begin_step(chore->tenant, chore->op, chore->session);
    if (chore->snapshot) {
        json_put_text(&step, "snapshot", chore->snapshot);
        e2b_put_deadline(&step);
    }
    pending_jobs_send_step(jobs, step);
}

/* A step that is not sent is found again by a later sweep. */
static void do_chores(void *context, struct db_request *outcome)
{
    (void)outcome;
    struct sweep_work *work = context;
    const struct gateway_services *services = work->services;
    struct e2b_sweep *sweep = &services->state->e2b_sweep;
    for (size_t i = 0; i < work->count && !services->state->stopped; i++)
        if (work->chores[i].op)
            send_step(services->pending_jobs, &work->chores[i]);
    sweep->is_under_way = false;
    if (!work->ok)
        sweep->due_ms = clock_ms() + AFTER_FAILURE_MS;
    else if (work->count)
        e2b_sweep_soon(sweep); /* To see the steps' effect, or the rest of the rows. */
    arena_free(&work->arena);
    free(work);
}

void e2b_sweep_tick(const struct gateway_services *services)
{
    const struct config *config = services->config;
    struct e2b_sweep *sweep = &services->state->e2b_sweep;
    if (sweep->is_under_way || clock_ms() < sweep->due_ms || !services->state->has_broker ||
        !is_set(config->database.url))
        return;
    sweep->is_under_way = true;
    sweep->due_ms = clock_ms() + EVERY_MS;
    struct sweep_work *work = must_alloc(sizeof *work);
    work->services = services;
    /* Its steps must leave most of the room for requests. */
    work->most_rows = MIN(config->gateway.max_waiting / (4 * MOST_STEPS_PER_ROW) + 1, MOST_ROWS);
    struct db_request *db_request = db_request_create(DB_CALL, NULL, "");
    db_request->call = find_chores;
    db_request->done = do_chores;
    db_request->context = work;
    db_threads_post(services->db_threads, db_request);
}

void e2b_sweep_soon(struct e2b_sweep *sweep)
{
    sweep->due_ms = 0;
}
