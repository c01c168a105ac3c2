#include "sandbox/pool.h"

#include <stdlib.h>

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
    if (box)
        make_idle(container, clock_ms());
    else
        free_container(container);
    return NULL;
}

static struct pooled_container *start(struct pool *pool, const struct sandbox_spec *spec)
{
    struct pooled_container *container = must_alloc(sizeof *container);
    *container = (struct pooled_container){
        .state = POOLED_STARTING, .spec = *spec, .started_ms = clock_ms(), .pool = pool};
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
        attach_waiter(waiter, start(pool, request->spec));
        break;
    case MISS_EVICT:
        retire(plan.container);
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
        condition_wait_until(&pool->changed, &pool->mutex, clock_ms() + CANCEL_POLL_MS);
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

struct pool *pool_create(const struct sandbox_host *host, const struct pool_config *config,
                         size_t slots, bool refill)
{
    struct pool *pool = must_alloc(sizeof *pool);
    *pool = (struct pool){
        .host = host,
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
        start(pool, request->spec);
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
        start(pool, &container->spec);
}

void pool_warm(struct pool *pool, const struct sandbox_spec *spec)
{
    HOLD(&pool->mutex);
    if (pool_should_warm(&pool->state, spec))
        start(pool, spec);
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
