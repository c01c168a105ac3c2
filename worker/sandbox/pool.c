#include "sandbox/pool.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "sandbox/pool_decisions.h"
#include "sandbox/pool_memory.h"
#include "sandbox/pool_threads.h"

enum {
    START_TIMEOUT_MS = 300000,
    LEASE_TRIES = 8,
    CANCEL_POLL_MS = 100,
    RESET_POLL_MS = 2,    /* Nothing signals the end of an idle container's reset. */
    WANTED_FOR_MS = 500,  /* How long room is kept for a charge that has had to wait. */
    MAX_LAUNCHER_MB = 16, /* What the part that is kept for jobs allows for one's launcher. */
    MIN_REMOVALS_AT_ONCE = 8,
};

/* The rest is for the engine, the worker and the host's cache of files. */
static uint32_t default_budget_mb(struct docker *docker)
{
    uint32_t engine_mb = docker_memory_mb(docker);
    if (engine_mb)
        return engine_mb - engine_mb / 5;
    log_warn("Docker does not say how much memory it has; set pool.memory_mb");
    return INT32_MAX;
}

/* Others, such as gVisor and Kata, size a kernel of their own as the container starts. */
static bool runtime_can_resize(const char *runtime)
{
    return !is_set(runtime) || strcmp(runtime, "runc") == 0 || strcmp(runtime, "crun") == 0;
}

struct pool *pool_create(const struct sandbox_host *host, const struct pool_config *config,
                         size_t slots, bool refill)
{
    uint32_t budget_mb = config->memory_mb ?: default_budget_mb(host->docker);
    uint32_t usual_job_mb =
        host->config->limits.memory_mb + MAX_LAUNCHER_MB + CONTAINER_OVERHEAD_MB;
    if (refill && usual_job_mb > budget_mb)
        log_warn("the memory budget is %u MB, so jobs with the default limit of %u MB may be "
                 "refused; lower limits.memory_mb, or raise pool.memory_mb",
                 budget_mb, host->config->limits.memory_mb);
    struct pool *pool = must_alloc(sizeof *pool);
    *pool = (struct pool){
        .host = host,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .plan_changed = PTHREAD_COND_INITIALIZER,
        .no_resize_until_ms = runtime_can_resize(host->config->docker.runtime) ? 0 : INT64_MAX,
        .state = {.config = config,
                  .slots = slots,
                  .refill = refill,
                  .budget_mb = budget_mb,
                  .session_budget_mb = pool_session_share_mb(budget_mb, usual_job_mb)},
    };
    TAILQ_INIT(&pool->state.containers);
    TAILQ_INIT(&pool->state.planned);
    TAILQ_INIT(&pool->state.waiters);
    pool->refill_thread = thread_start("refill", pooled_refill_thread, pool);
    return pool;
}

/* The static functions that follow need the mutex held, unless they take it. */

/* The caller of a charge has some time to come back, from when the leases have left room for it. */
static void review_wanted(struct pool *pool)
{
    struct pool_state *state = &pool->state;
    if (!state->wanted_mb)
        return;
    struct memory_use use = pool_memory_use(state);
    if (use.busy_mb && use.outside_mb + use.busy_mb + state->wanted_mb > state->budget_mb &&
        pool_could_make_room(state, state->wanted_mb, false))
        pool->wanted_until_ms = clock_ms() + WANTED_FOR_MS;
    else if (clock_ms() > pool->wanted_until_ms)
        state->wanted_mb = 0;
}

static void reclaim_from_spares(const struct pool *pool)
{
    if (pool->spares_mb && pool_memory_use(&pool->state).free_mb < pool->spares_mb)
        wakeup_signal(pool->spares_wakeup);
}

static void evict(struct pooled_container *container)
{
    container->pool->counts.evictions++;
    pooled_retire(container);
}

static bool shows_lack_of_room(enum lease_action action)
{
    return action == LEASE_EVICT || action == LEASE_WAIT_FOR_ROOM;
}

static struct lease_plan plan_lease(struct pool *pool, const struct lease_waiter *waiter)
{
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->state.containers, link)
        if (container->state == POOLED_IDLE && pool_can_serve(container, waiter->request))
            pooled_poll(container);
    review_wanted(pool);
    struct lease_plan plan = pool_plan_lease(&pool->state, waiter, clock_ms());
    if (!shows_lack_of_room(plan.action))
        return plan;
    pooled_poll_resets(pool);
    return pool_plan_lease(&pool->state, waiter, clock_ms());
}

static void carry_out(struct pool *pool, struct lease_waiter *waiter, struct lease_plan plan)
{
    bool lacks_room = shows_lack_of_room(plan.action);
    if (waiter->lacks_room && !lacks_room)
        pthread_cond_broadcast(&pool->changed);
    waiter->lacks_room = lacks_room;
    switch (plan.action) {
    case LEASE_TAKE:
        pooled_lease_to(plan.container, waiter);
        break;
    case LEASE_RESIZE:
        pooled_resize_for(plan.container, waiter);
        break;
    case LEASE_AWAIT:
        pooled_attach_waiter(plan.container, waiter);
        break;
    case LEASE_START:
        pooled_start_for(pool, waiter);
        break;
    case LEASE_EVICT:
        evict(plan.container);
        break;
    case LEASE_NONE_EXISTS:
        error_format(&waiter->failure, ERR_NOT_FOUND, "no such container is running");
        break;
    case LEASE_NO_ROOM:
        error_format(&waiter->failure, ERR_TOO_LARGE,
                     "sessions and installers leave too little of pool.memory_mb");
        break;
    case LEASE_WAIT:
    case LEASE_WAIT_FOR_ROOM:
        break;
    }
}

static bool is_waiting(const struct lease_waiter *waiter)
{
    return !waiter->leased && waiter->failure.code == ERR_NONE;
}

static void await_change(struct pool *pool, struct lease_waiter *waiter)
{
    int64_t deadline_ms = waiter->request->deadline_ms;
    if (waiter->awaited && waiter->awaited->state == POOLED_STARTING)
        deadline_ms = MIN(deadline_ms, waiter->awaited->started_ms + START_TIMEOUT_MS);
    bool needs_reset = waiter->lacks_room && pool_memory_use(&pool->state).resetting;
    int64_t poll_ms = needs_reset ? RESET_POLL_MS : CANCEL_POLL_MS;
    condition_wait_until(&pool->changed, &pool->mutex, MIN(clock_ms() + poll_ms, deadline_ms));
    if (!is_waiting(waiter))
        return;
    if (fd_wait_readable(waiter->request->cancel_fd, 0))
        error_format(&waiter->failure, ERR_SYSTEM, "the job was cancelled");
    else if (clock_left_ms(deadline_ms) == 0)
        error_format(&waiter->failure, ERR_SYSTEM, "no container was ready in time");
}

/* Takes whichever comes first: a container that is released, or the one that it waits for. That
 * may still be resetting. */
static struct pooled_container *take(struct pool *pool, const struct lease_request *request,
                                     enum lease_source *source, struct error *err)
{
    HOLD(&pool->mutex);
    struct lease_waiter waiter = {.request = request, .since_ms = clock_ms(), .source = *source};
    waiter.may_resize = waiter.since_ms >= pool->no_resize_until_ms;
    if (request->holds_partner)
        TAILQ_INSERT_HEAD(&pool->state.waiters, &waiter, link);
    else
        TAILQ_INSERT_TAIL(&pool->state.waiters, &waiter, link);
    while (is_waiting(&waiter)) {
        struct lease_plan plan = plan_lease(pool, &waiter);
        carry_out(pool, &waiter, plan);
        reclaim_from_spares(pool);
        if (is_waiting(&waiter) && plan.action != LEASE_EVICT)
            await_change(pool, &waiter);
    }
    pooled_detach_waiter(&waiter);
    TAILQ_REMOVE(&pool->state.waiters, &waiter, link);
    if (waiter.lacks_room)
        pthread_cond_broadcast(&pool->changed);
    *source = waiter.source;
    if (!waiter.leased)
        *err = waiter.failure;
    return waiter.leased;
}

static void replace_if_due(struct pooled_container *container, int64_t now_ms)
{
    struct pool *pool = container->pool;
    if (!pool_should_replace(&pool->state, container, now_ms))
        return;
    container->has_successor = container->state != POOLED_RETIRING;
    pooled_plan(pool, &container->spec, container->tenant);
}

static void end_lease(struct pooled_container *container)
{
    struct pool *pool = container->pool;
    int64_t now_ms = clock_ms();
    review_wanted(pool);
    container->failed = sandbox_has_failed(container->box);
    if (pool_should_retire_released(&pool->state, container, now_ms))
        pooled_retire(container);
    else
        pooled_make_idle(container, true);
    replace_if_due(container, now_ms);
}

/* Gives back a container that no job has entered under this lease. */
static void put_back(struct pooled_container *container)
{
    HOLD(&container->pool->mutex);
    end_lease(container);
}

static bool await_ready(struct sandbox *box, const struct lease_request *request, struct error *err)
{
    if (request->only_existing && sandbox_is_resetting_at(box, request->deadline_ms))
        return error_set(err, ERR_SYSTEM, "no container was ready in time");
    return sandbox_await_ready(box, err);
}

static void count_lease(struct pool *pool, enum lease_source source)
{
    HOLD(&pool->mutex);
    pool->counts.leases[source]++;
}

struct sandbox *pool_lease(struct pool *pool, const struct lease_request *request,
                           struct error *err)
{
    enum lease_source source = SOURCE_OWN;
    for (int tries = 0; tries < LEASE_TRIES; tries++) {
        struct pooled_container *container = take(pool, request, &source, err);
        if (!container)
            break;
        if (await_ready(container->box, request, err)) {
            count_lease(pool, source);
            return container->box;
        }
        put_back(container);
        if (clock_left_ms(request->deadline_ms) == 0)
            break;
    }
    if (source == SOURCE_STARTED)
        count_lease(pool, source);
    return NULL;
}

static struct pooled_container *find_leased(struct pool *pool, const struct sandbox *box)
{
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->state.containers, link)
        if (container->state == POOLED_LEASED && container->box == box)
            return container;
    return NULL;
}

void pool_release(struct pool *pool, struct sandbox *box)
{
    HOLD(&pool->mutex);
    struct pooled_container *container = find_leased(pool, box);
    if (!container)
        return;
    container->runs++;
    end_lease(container);
}

struct sandbox *pool_exchange(struct pool *pool, struct sandbox *box, uint32_t peak_mb)
{
    HOLD(&pool->mutex);
    struct pooled_container *used = find_leased(pool, box);
    if (!used || used->single_use || !TAILQ_EMPTY(&pool->state.waiters))
        return box;
    struct lease_request request = {
        .spec = &used->spec, .tenant = used->tenant, .peak_mb = peak_mb, .only_existing = true};
    struct lease_waiter waiter = {.request = &request, .since_ms = clock_ms()};
    struct lease_plan plan = plan_lease(pool, &waiter);
    if (plan.action != LEASE_TAKE)
        return box;
    pooled_lease_to(plan.container, &waiter);
    /* The job counts as one run, however often it comes back. */
    used->runs = MAX(used->runs, 1);
    end_lease(used);
    return plan.container->box;
}

void pool_warm(struct pool *pool, const struct sandbox_spec *spec, const char *tenant, size_t count)
{
    HOLD(&pool->mutex);
    struct lease_request request = {.spec = spec, .tenant = tenant ?: ""};
    if (pool_should_warm(&pool->state, &request, count))
        pooled_plan(pool, spec, request.tenant);
}

static void retire_preload_in(struct pooled_list *list, const char *tenant, const char *text)
{
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, list, link) {
        const struct preload *preload = &container->spec.preload;
        if (preload->learned && strcmp(container->tenant, tenant) == 0 &&
            strcmp(preload->text, text) == 0)
            pooled_retire_when_idle(container);
    }
}

void pool_retire_preload(struct pool *pool, const char *tenant, const char *preload_text)
{
    HOLD(&pool->mutex);
    retire_preload_in(&pool->state.containers, tenant, preload_text);
    retire_preload_in(&pool->state.planned, tenant, preload_text);
}

/* Removals take CPU from jobs too, so many that are due together are spread over several calls. */
void pool_retire_idle(struct pool *pool)
{
    HOLD(&pool->mutex);
    int64_t now_ms = clock_ms();
    size_t left = MAX(pool->state.slots, MIN_REMOVALS_AT_ONCE);
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->state.containers, link) {
        if (container->state != POOLED_IDLE)
            continue;
        pooled_poll(container);
        if (left && pool_should_retire_idle(&pool->state, container, now_ms)) {
            pooled_retire(container);
            left--;
        } else if (container->state == POOLED_IDLE) {
            replace_if_due(container, now_ms);
        }
    }
    for (; left && (container = pool_choose_surplus(&pool->state, now_ms)); left--)
        evict(container);
    review_wanted(pool);
}

uint32_t pool_budget_mb(struct pool *pool)
{
    return pool->state.budget_mb;
}

uint32_t pool_session_budget_mb(struct pool *pool)
{
    return pool->state.session_budget_mb;
}

uint32_t pool_max_memory_mb(struct pool *pool, const struct sandbox_spec *spec)
{
    uint32_t budget_mb = pool->state.budget_mb;
    return budget_mb - MIN(spec->own_memory_mb + CONTAINER_OVERHEAD_MB, budget_mb);
}

static void set_charge(struct pool *pool, struct memory_charge *charge, uint32_t mb)
{
    struct pool_state *state = &pool->state;
    uint32_t *total_mb = charge->for_session ? &state->sessions_mb : &state->installers_mb;
    *total_mb = *total_mb - charge->mb + mb;
    if (mb != charge->mb)
        pthread_cond_broadcast(&pool->changed);
    charge->mb = mb;
}

/* If there is none yet, it evicts, and keeps new leases from taking the room that comes free. */
static bool make_room(struct pool *pool, uint32_t mb)
{
    struct pool_state *state = &pool->state;
    struct room_request request = {.mb = mb};
    struct room_plan plan = pool_plan_room(state, request);
    if (plan.action != BUDGET_FITS)
        pooled_poll_resets(pool);
    while (plan.action != BUDGET_FITS &&
           (plan = pool_plan_room(state, request)).action == BUDGET_EVICT)
        evict(plan.victim);
    if (plan.action == BUDGET_FITS) {
        if (mb >= state->wanted_mb)
            state->wanted_mb = 0;
        return true;
    }
    if (mb >= state->wanted_mb) {
        state->wanted_mb = mb;
        pool->wanted_until_ms = clock_ms() + WANTED_FOR_MS;
    }
    return false;
}

bool pool_try_charge(struct pool *pool, struct memory_charge *charge, uint32_t mb)
{
    HOLD(&pool->mutex);
    uint32_t more_mb = mb - MIN(charge->mb, mb);
    if (more_mb && (!pool_could_make_room(&pool->state, more_mb, charge->for_session) ||
                    !make_room(pool, more_mb)))
        return false;
    set_charge(pool, charge, mb);
    reclaim_from_spares(pool);
    return true;
}

void pool_lower_charge(struct pool *pool, struct memory_charge *charge, uint32_t mb)
{
    HOLD(&pool->mutex);
    set_charge(pool, charge, MIN(mb, charge->mb));
}

struct spare_room pool_charge_spares(struct pool *pool, uint32_t mb, int wakeup)
{
    HOLD(&pool->mutex);
    pool->spares_mb = mb;
    pool->spares_wakeup = wakeup;
    pooled_poll_resets(pool);
    struct memory_use use = pool_memory_use(&pool->state);
    return (struct spare_room){.mb = use.free_mb, .has_leases = use.busy_mb > 0};
}

bool pool_can_resize(struct pool *pool)
{
    HOLD(&pool->mutex);
    return clock_ms() >= pool->no_resize_until_ms;
}

struct pool_stats pool_stats(struct pool *pool)
{
    HOLD(&pool->mutex);
    const struct pool_state *state = &pool->state;
    pooled_poll_resets(pool);
    struct memory_use use = pool_memory_use(state);
    struct pool_stats stats = pool->counts;
    stats.misses = stats.leases[SOURCE_STARTED];
    stats.hits =
        stats.leases[SOURCE_OWN] + stats.leases[SOURCE_BLANK] + stats.leases[SOURCE_RESIZED];
    stats.containers = state->count;
    stats.budget_mb = state->budget_mb;
    stats.busy_mb = (uint32_t)use.busy_mb;
    stats.idle_mb = (uint32_t)(use.idle_mb + use.leaving_mb);
    stats.sessions_mb = state->sessions_mb;
    stats.installers_mb = state->installers_mb;
    stats.spares_mb = pool->spares_mb;
    const struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &state->containers, link)
        stats.blanks += container->state == POOLED_IDLE && !*container->tenant;
    const struct lease_waiter *waiter = NULL;
    TAILQ_FOREACH (waiter, &state->waiters, link)
        stats.waiting_for_room += waiter->lacks_room;
    return stats;
}

/* The wait ends, since each start, resize and removal has its own time limit. */
static void retire_all(struct pool *pool)
{
    HOLD(&pool->mutex);
    pool->state.refill = false;
    pthread_cond_signal(&pool->plan_changed);
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->state.containers, link)
        pooled_retire_when_idle(container);
    while (pool->state.count)
        pthread_cond_wait(&pool->changed, &pool->mutex);
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    retire_all(pool);
    pthread_join(pool->refill_thread, NULL);
    free(pool);
}
