#include "sandbox/pool.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/thread.h"
#include "sandbox/pool_decisions.h"

enum { LEASE_TIMEOUT_MS = 300000, LEASE_TRIES = 8, CANCEL_POLL_MS = 100 };

struct pool {
    const struct sandbox_host *host;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct pool_state state;
    uint64_t hits, misses;
    uint32_t budget_mb, charged_mb;
};

/* A request that waits for a container to start, and gets the error if that fails. */
struct start_waiter {
    struct pooled_container *container; /* NULL while it waits for none. */
    struct error failure;
};

/* The functions up to pool_create need the mutex held, except the two threads. */

static void free_container(struct pooled_container *container)
{
    struct pool *pool = container->pool;
    TAILQ_REMOVE(&pool->state.containers, container, link);
    pool->state.count--;
    pthread_cond_broadcast(&pool->changed);
    free(container);
}

static void *retire_thread(void *argument)
{
    struct pooled_container *container = argument;
    sandbox_destroy(container->box);
    HOLD(&container->pool->mutex);
    free_container(container);
    return NULL;
}

static void retire(struct pooled_container *container)
{
    container->state = POOLED_RETIRING;
    pthread_detach(thread_start("retire", retire_thread, container));
}

static void make_idle(struct pooled_container *container, int64_t now_ms)
{
    struct pool *pool = container->pool;
    container->state = POOLED_IDLE;
    container->idle_since_ms = now_ms;
    TAILQ_REMOVE(&pool->state.containers, container, link);
    TAILQ_INSERT_TAIL(&pool->state.containers, container, link);
    pthread_cond_broadcast(&pool->changed);
}

static void attach_waiter(struct start_waiter *waiter, struct pooled_container *container)
{
    waiter->container = container;
    container->waiter = waiter;
}

static void detach_waiter(struct start_waiter *waiter)
{
    if (waiter->container)
        waiter->container->waiter = NULL;
    waiter->container = NULL;
}

static void *start_thread(void *argument)
{
    struct pooled_container *container = argument;
    struct pool *pool = container->pool;
    struct error err = {0};
    struct sandbox *box = sandbox_start(pool->host, container->name, &container->spec, &err);
    HOLD(&pool->mutex);
    if (container->waiter) {
        if (!box)
            container->waiter->failure = err;
        detach_waiter(container->waiter);
    }
    container->box = box;
    if (!box)
        free_container(container);
    else if (container->single_use)
        retire(container);
    else
        make_idle(container, clock_ms());
    return NULL;
}

static struct pooled_container *start(struct pool *pool, const struct sandbox_spec *spec,
                                      const char *tenant)
{
    struct pooled_container *container = must_alloc(sizeof *container);
    *container = (struct pooled_container){
        .state = POOLED_STARTING, .spec = *spec, .started_ms = clock_ms(), .pool = pool};
    if (spec->preload.learned)
        text_format(container->tenant, sizeof container->tenant, "%s", tenant);
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    text_format(container->name, sizeof container->name, "sandq-%s", uuid);
    TAILQ_INSERT_TAIL(&pool->state.containers, container, link);
    pool->state.count++;
    pthread_detach(thread_start("start", start_thread, container));
    return container;
}

/* For an idle container. This costs a system call, so do it only where a decision needs it. */
static void poll_sandbox(struct pooled_container *container)
{
    container->resetting = sandbox_is_resetting(container->box);
    container->failed = sandbox_has_failed(container->box);
}

static struct pooled_container *find_idle(struct pool *pool, const struct lease_request *request)
{
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->state.containers, link) {
        if (container->state != POOLED_IDLE || !pool_can_serve(container, request))
            continue;
        poll_sandbox(container);
        if (container->failed)
            retire(container);
    }
    return pool_choose_idle(&pool->state, request);
}

static void handle_miss(struct pool *pool, const struct lease_request *request,
                        struct start_waiter *waiter)
{
    struct miss_plan plan = pool_plan_miss(&pool->state, request);
    switch (plan.action) {
    case MISS_AWAIT_START:
        attach_waiter(waiter, plan.container);
        break;
    case MISS_START:
        attach_waiter(waiter, start(pool, request->spec, request->tenant));
        break;
    case MISS_EVICT:
        retire(plan.container);
        break;
    case MISS_FAIL:
        error_format(&waiter->failure, ERR_NOT_FOUND, "no such container is running");
        break;
    case MISS_WAIT:
        break;
    }
}

/* Returns whichever comes first: a container that is released, or the one that is starting. */
static struct pooled_container *await_idle(struct pool *pool, const struct lease_request *request,
                                           struct error *err)
{
    int64_t deadline_ms = MIN(clock_ms() + LEASE_TIMEOUT_MS, request->deadline_ms);
    struct start_waiter waiter = {0};
    struct pooled_container *container = NULL;
    while (!container && waiter.failure.code == ERR_NONE) {
        if (!waiter.container)
            handle_miss(pool, request, &waiter);
        if (waiter.failure.code != ERR_NONE)
            break;
        condition_wait_until(&pool->changed, &pool->mutex,
                             MIN(clock_ms() + CANCEL_POLL_MS, deadline_ms));
        if (fd_wait_readable(request->cancel_fd, 0))
            error_format(&waiter.failure, ERR_SYSTEM, "the job was cancelled");
        else if (clock_left_ms(deadline_ms) == 0)
            error_format(&waiter.failure, ERR_SYSTEM, "no container started in time");
        container = find_idle(pool, request);
    }
    detach_waiter(&waiter);
    if (!container)
        *err = waiter.failure;
    return container;
}

static struct pooled_container *find_leased(struct pool *pool, const struct sandbox *box)
{
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->state.containers, link)
        if (container->box == box && container->state == POOLED_LEASED)
            return container;
    return NULL;
}

/* The rest is for the engine, the worker and the host's cache of files. */
static uint32_t default_budget_mb(struct docker *docker)
{
    uint32_t engine_mb = docker_memory_mb(docker);
    return engine_mb ? engine_mb - engine_mb / 5 : UINT32_MAX;
}

struct pool *pool_create(const struct sandbox_host *host, const struct pool_config *config,
                         size_t slots, bool refill)
{
    struct pool *pool = must_alloc(sizeof *pool);
    *pool = (struct pool){
        .host = host,
        .budget_mb = config->memory_mb ?: default_budget_mb(host->docker),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .state = {.config = config, .slots = slots, .refill = refill},
    };
    TAILQ_INIT(&pool->state.containers);
    return pool;
}

/* The sandbox may still be resetting. */
static struct sandbox *take(struct pool *pool, const struct lease_request *request,
                            struct error *err)
{
    HOLD(&pool->mutex);
    struct pooled_container *container = find_idle(pool, request);
    if (container) {
        pool->hits++;
    } else {
        pool->misses++;
        container = await_idle(pool, request, err);
    }
    if (!container)
        return NULL;
    container->state = POOLED_LEASED;
    container->single_use = request->fresh;
    text_format(container->tenant, sizeof container->tenant, "%s", request->tenant);
    if (pool_should_refill(&pool->state, container, request))
        start(pool, request->spec, request->tenant);
    return container->box;
}

struct sandbox *pool_lease(struct pool *pool, const struct lease_request *request,
                           struct error *err)
{
    for (int tries = 0; tries < LEASE_TRIES; tries++) {
        struct sandbox *box = take(pool, request, err);
        if (!box)
            return NULL;
        if (sandbox_await_ready(box, err))
            return box;
        pool_release(pool, box);
        if (clock_left_ms(request->deadline_ms) == 0)
            break;
    }
    return NULL;
}

void pool_release(struct pool *pool, struct sandbox *box)
{
    HOLD(&pool->mutex);
    struct pooled_container *container = find_leased(pool, box);
    if (!container)
        return;
    int64_t now_ms = clock_ms();
    container->runs++;
    container->failed = sandbox_has_failed(box);
    if (!pool_should_retire_released(&pool->state, container, now_ms)) {
        make_idle(container, now_ms);
        return;
    }
    retire(container);
    if (pool_should_replace(&pool->state, container))
        start(pool, &container->spec, container->tenant);
}

void pool_warm(struct pool *pool, const struct sandbox_spec *spec, const char *tenant, size_t count)
{
    HOLD(&pool->mutex);
    struct lease_request request = {.spec = spec, .tenant = tenant ?: ""};
    if (pool_should_warm(&pool->state, &request, count))
        start(pool, spec, request.tenant);
}

void pool_retire_preload(struct pool *pool, const char *tenant, const char *preload_text)
{
    HOLD(&pool->mutex);
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->state.containers, link) {
        const struct preload *preload = &container->spec.preload;
        if (!preload->learned || strcmp(container->tenant, tenant) != 0 ||
            strcmp(preload->text, preload_text) != 0)
            continue;
        container->single_use = true;
        if (container->state == POOLED_IDLE)
            retire(container);
    }
}

uint32_t pool_budget_mb(struct pool *pool)
{
    return pool->budget_mb;
}

uint32_t pool_session_budget_mb(struct pool *pool)
{
    return pool->budget_mb - pool->budget_mb / 4;
}

static void set_charge(struct pool *pool, struct memory_charge *charge, uint32_t mb)
{
    pool->charged_mb = pool->charged_mb - charge->mb + mb;
    charge->mb = mb;
}

bool pool_try_charge(struct pool *pool, struct memory_charge *charge, uint32_t mb)
{
    HOLD(&pool->mutex);
    uint32_t max_mb = charge->for_session ? pool_session_budget_mb(pool) : pool->budget_mb;
    if (mb > charge->mb && pool->charged_mb - charge->mb + mb > max_mb)
        return false;
    set_charge(pool, charge, mb);
    return true;
}

void pool_lower_charge(struct pool *pool, struct memory_charge *charge, uint32_t mb)
{
    HOLD(&pool->mutex);
    set_charge(pool, charge, MIN(mb, charge->mb));
}

void pool_retire_idle(struct pool *pool)
{
    HOLD(&pool->mutex);
    int64_t now_ms = clock_ms();
    struct pooled_container *container = NULL;
    TAILQ_FOREACH (container, &pool->state.containers, link) {
        if (container->state == POOLED_IDLE)
            poll_sandbox(container);
        if (pool_should_retire_idle(&pool->state, container, now_ms))
            retire(container);
    }
}

struct pool_stats pool_stats(struct pool *pool)
{
    HOLD(&pool->mutex);
    return (struct pool_stats){
        .hits = pool->hits, .misses = pool->misses, .containers = pool->state.count};
}

/* The wait ends, since each start and each removal has its own time limit. */
static void retire_all(struct pool *pool)
{
    HOLD(&pool->mutex);
    while (pool->state.count) {
        struct pooled_container *container = NULL;
        TAILQ_FOREACH (container, &pool->state.containers, link)
            if (container->state == POOLED_IDLE)
                retire(container);
        pthread_cond_wait(&pool->changed, &pool->mutex);
    }
}

void pool_destroy(struct pool *pool)
{
    if (pool)
        retire_all(pool);
    free(pool);
}
