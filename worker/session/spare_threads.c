#include "session/spare_threads.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "session/spare_decisions.h"
#include "session/spare_loading.h"

enum {
    CHECK_EVERY_MS = 1000,
    /* No other of its kind is started for so long after one has failed, or has had to make room. */
    FAILED_PAUSE_MS = 30000,
    NO_ROOM_PAUSE_MS = 5000,
    /* A module may have left a thread that works, and there is no session to count that against. */
    MAX_IDLE_CPU_US = 1000000,
};

struct session *spare_unwrap(struct spare *spare)
{
    struct spares *spares = spare->spares;
    struct session *session = spare->session;
    TAILQ_REMOVE(&spares->state.spares, spare, link);
    fd_release(&spare->dropped);
    free(spare);
    pthread_cond_broadcast(&spares->changed);
    return session;
}

static void *remove_thread(void *argument)
{
    struct spare *spare = argument;
    struct spares *spares = spare->spares;
    session_destroy(spare->session, spares->host);
    HOLD(&spares->mutex);
    spare_unwrap(spare);
    wakeup_signal(spares->wakeup);
    return NULL;
}

void spare_drop(struct spare *spare)
{
    spare->kind = NULL;
    spare->is_taken = false;
    wakeup_signal(spare->dropped);
    if (spare->stage != SPARE_READY && spare->stage != SPARE_FAILED)
        return;
    spare->stage = SPARE_LEAVING;
    pthread_detach(thread_start("retire", remove_thread, spare));
}

static void drop_and_pause(struct spare *spare, int64_t pause_ms)
{
    spare->kind->paused_until_ms = clock_ms() + pause_ms;
    spare_drop(spare);
}

void spare_forget_kind(struct spares *spares, struct spare_kind *kind)
{
    struct spare *spare = NULL;
    TAILQ_FOREACH (spare, &spares->state.spares, link)
        if (spare->kind == kind)
            spare_drop(spare);
    TAILQ_REMOVE(&spares->state.kinds, kind, link);
    arena_free(&kind->arena);
    free(kind);
}

bool spare_raise_weight(const struct spare *spare, struct error *err)
{
    return docker_set_cpu_weight(spare->spares->host->docker, spare->session->container,
                                 CPU_WEIGHT_NORMAL, err);
}

static void note_loading(struct spare *spare)
{
    HOLD(&spare->spares->mutex);
    spare->stage = SPARE_LOADING;
}

static bool prepare(struct spare *spare, struct error *err)
{
    const struct spares *spares = spare->spares;
    uint32_t install_ms = spares->host->config->dependencies.timeout_ms;
    if (!session_start(spare->session, spares->host, err) ||
        !spare_install(spare->session, spare->needs.packages, spares->cache, install_ms,
                       spare->dropped, err))
        return false;
    note_loading(spare);
    return spare_import(spare->session, spare->needs, spare->dropped, err) &&
           spare_raise_weight(spare, err);
}

static void *start_thread(void *argument)
{
    struct spare *spare = argument;
    struct spares *spares = spare->spares;
    struct session *session = spare->session;
    struct error err = {0};
    bool ok = prepare(spare, &err);
    if (!ok)
        log_debug("cannot start a session's container ahead of need: %s", err.message);

    HOLD(&spares->mutex);
    spare->stage = ok ? SPARE_READY : SPARE_FAILED;
    spare->ready_ms = clock_ms();
    spare->held_mb = session_held_mb(session);
    spare->ready_cpu_us = session->usage.cpu_us;
    spare->charge_mb = MAX(session->allowed_mb, spare->held_mb);
    if (!ok && spare->kind) {
        spare->kind->wanted = 0;
        drop_and_pause(spare, FAILED_PAUSE_MS);
    } else if (!spare->kind && !spare->is_taken) {
        spare_drop(spare);
    }
    pthread_cond_broadcast(&spares->changed);
    wakeup_signal(spares->wakeup);
    return NULL;
}

static struct session *create_session(const struct spare_model *model)
{
    struct job open = {.language = model->language, .tenant = model->tenant, .session = "spare"};
    struct session *session =
        session_create(&open, &model->spec, (struct strings){0}, (struct strings){0});
    /* The model has these as a session does, and session_create has added to them again. */
    session->spec.threads = model->spec.threads;
    session->variables = (struct strings){0};
    arena_append_copies(&session->arena, &session->variables, model->variables);
    session->spec.starts_slowly = true;
    return session;
}

static void start(struct spares *spares, struct spare_kind *kind)
{
    struct spare *spare = must_alloc(sizeof *spare);
    *spare = (struct spare){
        .kind = kind,
        .charge_mb = spare_limit_mb(&kind->model),
        .spares = spares,
        .session = create_session(&kind->model),
        .dropped = wakeup_create(),
    };
    struct arena *arena = &spare->session->arena;
    arena_append_copies(arena, &spare->needs.packages, kind->model.needs.packages);
    arena_append_copies(arena, &spare->needs.modules, kind->model.needs.modules);
    TAILQ_INSERT_TAIL(&spares->state.spares, spare, link);
    pthread_detach(thread_start("start", start_thread, spare));
}

static void check_ready(struct spare *spare, int64_t now_ms)
{
    const struct spare_state *state = &spare->spares->state;
    struct session *session = spare->session;
    bool is_alive = session_poll(session);
    if (session->usage.stopped || session->usage.cpu_us > spare->ready_cpu_us + MAX_IDLE_CPU_US) {
        spare->kind->wanted = 0;
        drop_and_pause(spare, FAILED_PAUSE_MS);
    } else if (spare_is_unneeded(state, spare, now_ms)) {
        spare->kind->wanted = spare_count(state, spare->kind) - 1;
        spare_drop(spare);
    } else if (!is_alive ||
               now_ms - spare->ready_ms > (int64_t)state->config->pool.max_age_s * 1000) {
        spare_drop(spare);
    }
}

static void drop_useless(struct spares *spares, int64_t now_ms)
{
    struct spare *spare = NULL;
    TAILQ_FOREACH (spare, &spares->state.spares, link)
        if (spare->kind && spare->stage == SPARE_READY)
            check_ready(spare, now_ms);
    for (struct spare_kind *kind = TAILQ_FIRST(&spares->state.kinds), *next; kind; kind = next) {
        next = TAILQ_NEXT(kind, link);
        if (spare_kind_is_unused(&spares->state, kind, now_ms))
            spare_forget_kind(spares, kind);
    }
}

/* One that is taken is charged to its session. */
static uint32_t charged_mb(const struct spare_state *state)
{
    uint32_t mb = 0;
    const struct spare *spare = NULL;
    TAILQ_FOREACH (spare, &state->spares, link)
        mb += spare->is_taken ? 0 : spare->charge_mb;
    return mb;
}

/* Returns whether it changed anything. */
static bool refill_once(struct spares *spares, int64_t now_ms)
{
    struct spare_state *state = &spares->state;
    struct spare_room room = pool_charge_spares(spares->pool, charged_mb(state), spares->wakeup);
    struct spare *surplus = spare_choose_surplus(state, room.mb);
    if (surplus) {
        drop_and_pause(surplus, NO_ROOM_PAUSE_MS);
        return true;
    }
    struct spare_plan plan = spare_plan_start(state, room.mb, room.has_leases, now_ms);
    if (plan.replaced)
        spare_drop(plan.replaced);
    if (plan.kind)
        start(spares, plan.kind);
    return plan.kind;
}

/* Returns how long it may sleep, or -1 to end. */
static int refill(struct spares *spares)
{
    HOLD(&spares->mutex);
    if (!spares->enabled)
        return -1;
    int64_t now_ms = clock_ms();
    drop_useless(spares, now_ms);
    while (refill_once(spares, now_ms))
        ;
    int64_t sleep_ms = CHECK_EVERY_MS;
    const struct spare_kind *kind = NULL;
    TAILQ_FOREACH (kind, &spares->state.kinds, link)
        if (kind->paused_until_ms > now_ms)
            sleep_ms = MIN(sleep_ms, kind->paused_until_ms - now_ms);
    return (int)sleep_ms;
}

void *spare_refill_thread(void *argument)
{
    struct spares *spares = argument;
    for (int sleep_ms = 0; sleep_ms >= 0; sleep_ms = refill(spares))
        if (fd_wait_readable(spares->wakeup, sleep_ms))
            wakeup_clear(spares->wakeup);
    pool_charge_spares(spares->pool, 0, -1);
    return NULL;
}
