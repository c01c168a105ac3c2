#include "sandbox/pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "common/clock.h"
#include "common/thread.h"

enum { LEASE_TIMEOUT_MS = 300000, LEASE_TRIES = 8, CANCEL_POLL_MS = 100 };

/* A lease that waits for a sandbox to start, and hears if it fails. */
struct waiter {
    struct entry *entry;
    struct error failure;
};

struct entry {
    TAILQ_ENTRY(entry) link;
    struct pool *pool;
    enum { STARTING, IDLE, LEASED, RETIRING } state;
    struct sandbox_spec spec;
    char name[CONTAINER_NAME_SIZE];
    char tenant[MAX_ID_BYTES + 1]; /* Empty until its first job. */
    struct sandbox *box;
    struct waiter *waiter;
    bool single_use;
    uint32_t runs;
    int64_t started_ms, used_ms;
};

struct pool {
    const struct sandbox_host *host;
    const struct pool_config *config;
    size_t slots;
    bool refill;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    TAILQ_HEAD(, entry) entries; /* The least recently used first. */
    struct pool_stats stats;
};

/* The functions up to pool_create need the mutex held, except the two threads. */

static void forget(struct entry *entry)
{
    struct pool *pool = entry->pool;
    TAILQ_REMOVE(&pool->entries, entry, link);
    pool->stats.containers--;
    pthread_cond_broadcast(&pool->changed);
    free(entry);
}

static void *retire_thread(void *argument)
{
    struct entry *entry = argument;
    sandbox_destroy(entry->box);
    HOLD(&entry->pool->mutex);
    forget(entry);
    return NULL;
}

static void retire(struct entry *entry)
{
    entry->state = RETIRING;
    pthread_detach(thread_start("retire", retire_thread, entry));
}

static void make_idle(struct entry *entry)
{
    entry->state = IDLE;
    entry->used_ms = clock_ms();
    TAILQ_REMOVE(&entry->pool->entries, entry, link);
    TAILQ_INSERT_TAIL(&entry->pool->entries, entry, link);
    pthread_cond_broadcast(&entry->pool->changed);
}

static void *start_thread(void *argument)
{
    struct entry *entry = argument;
    struct error err = {0};
    struct sandbox *box = sandbox_start(entry->pool->host, entry->name, &entry->spec, &err);
    HOLD(&entry->pool->mutex);
    if (entry->waiter)
        *entry->waiter = (struct waiter){.failure = box ? (struct error){0} : err};
    entry->waiter = NULL;
    entry->box = box;
    if (box)
        make_idle(entry);
    else
        forget(entry);
    return NULL;
}

/* NULL if the pool is full. */
static struct entry *start(struct pool *pool, const struct sandbox_spec *spec)
{
    if (pool->stats.containers >= pool->config->max_containers)
        return NULL;
    struct entry *entry = must_alloc(sizeof *entry);
    *entry = (struct entry){.pool = pool, .spec = *spec, .started_ms = clock_ms()};
    char uuid[UUID_SIZE];
    uuid_generate(uuid);
    text_format(entry->name, sizeof entry->name, "sandq-%s", uuid);
    TAILQ_INSERT_TAIL(&pool->entries, entry, link);
    pool->stats.containers++;
    pthread_detach(thread_start("start", start_thread, entry));
    return entry;
}

static bool suits(const struct entry *entry, const struct lease_request *request)
{
    bool unused = !*entry->tenant;
    return entry->state != RETIRING && !entry->single_use &&
           (unused || (!request->fresh && strcmp(entry->tenant, request->tenant) == 0)) &&
           spec_equal(&entry->spec, request->spec);
}

/* Starts a sandbox for a later lease, unless one is starting or `enough` are there. */
static void refill(struct pool *pool, const struct lease_request *request, size_t enough)
{
    size_t count = 0;
    struct entry *entry = NULL;
    TAILQ_FOREACH (entry, &pool->entries, link)
        if (suits(entry, request))
            count += entry->state == STARTING ? enough : 1;
    if (pool->refill && count < enough)
        start(pool, request->spec);
}

/* Best is one that is ready and already the tenant's, the most recently used of them; then an
 * unused one; then the one that has been resetting longest. */
static struct entry *best_idle(struct pool *pool, const struct lease_request *request)
{
    struct entry *ready = NULL;
    struct entry *resetting = NULL;
    struct entry *entry = NULL;
    TAILQ_FOREACH (entry, &pool->entries, link) {
        if (entry->state != IDLE || !suits(entry, request))
            continue;
        if (sandbox_is_resetting(entry->box))
            resetting = resetting ?: entry;
        else if (sandbox_has_failed(entry->box))
            retire(entry);
        else if (!ready || *entry->tenant || !*ready->tenant)
            ready = entry;
    }
    /* One more than the slots, so that a job need not wait for the last one's reset. */
    if (!ready && resetting)
        refill(pool, request, pool->slots + 1);
    return ready ?: resetting;
}

static void evict_one(struct pool *pool)
{
    struct entry *oldest = NULL;
    struct entry *entry = NULL;
    TAILQ_FOREACH (entry, &pool->entries, link) {
        if (entry->state == RETIRING)
            return; /* Room is coming. */
        if (entry->state == IDLE)
            oldest = oldest ?: entry;
    }
    if (oldest)
        retire(oldest);
}

static void wait_for_a_start(struct pool *pool, const struct lease_request *request,
                             struct waiter *waiter)
{
    struct entry *entry = NULL;
    TAILQ_FOREACH (entry, &pool->entries, link)
        if (entry->state == STARTING && !entry->waiter && suits(entry, request))
            break;
    waiter->entry = entry ?: start(pool, request->spec);
    if (waiter->entry)
        waiter->entry->waiter = waiter;
    else
        evict_one(pool);
}

struct pool *pool_create(const struct sandbox_host *host, const struct pool_config *config,
                         size_t slots, bool refill)
{
    struct pool *pool = must_alloc(sizeof *pool);
    *pool = (struct pool){host,
                          config,
                          slots,
                          refill,
                          PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&pool->entries);
    return pool;
}

/* Takes whichever comes first: a sandbox that is released, or the one started for this lease. */
static struct entry *take(struct pool *pool, const struct lease_request *request, struct error *err)
{
    HOLD(&pool->mutex);
    int64_t deadline_ms = MIN(clock_ms() + LEASE_TIMEOUT_MS, request->deadline_ms);
    struct waiter waiter = {0};
    struct entry *entry = best_idle(pool, request);
    *(entry ? &pool->stats.hits : &pool->stats.misses) += 1;
    while (!entry && waiter.failure.code == ERR_NONE) {
        if (!waiter.entry)
            wait_for_a_start(pool, request, &waiter);
        condition_wait_until(&pool->changed, &pool->mutex, clock_ms() + CANCEL_POLL_MS);
        if (fd_wait_readable(request->cancel_fd, 0))
            error_format(&waiter.failure, ERR_SYSTEM, "the job was cancelled");
        else if (clock_left_ms(deadline_ms) == 0)
            error_format(&waiter.failure, ERR_SYSTEM, "no container started in time");
        entry = best_idle(pool, request);
    }
    if (waiter.entry)
        waiter.entry->waiter = NULL;
    if (!entry) {
        *err = waiter.failure;
        return NULL;
    }
    entry->state = LEASED;
    entry->single_use = request->fresh;
    text_format(entry->tenant, sizeof entry->tenant, "%s", request->tenant);
    if (request->fresh)
        refill(pool, request, 1);
    return entry;
}

struct sandbox *pool_lease(struct pool *pool, const struct lease_request *request,
                           struct error *err)
{
    for (int tries = 0; tries < LEASE_TRIES; tries++) {
        struct entry *entry = take(pool, request, err);
        if (!entry)
            return NULL;
        if (sandbox_await_ready(entry->box, err))
            return entry->box;
        pool_release(pool, entry->box);
        if (clock_left_ms(request->deadline_ms) == 0)
            break;
    }
    return NULL;
}

static bool is_worn(const struct entry *entry)
{
    const struct pool_config *config = entry->pool->config;
    return sandbox_has_failed(entry->box) || entry->runs >= config->max_runs ||
           clock_ms() - entry->started_ms >= (int64_t)config->max_age_s * 1000;
}

void pool_release(struct pool *pool, struct sandbox *box)
{
    HOLD(&pool->mutex);
    struct entry *entry = NULL;
    TAILQ_FOREACH (entry, &pool->entries, link)
        if (entry->box == box && entry->state == LEASED)
            break;
    if (!entry)
        return;
    entry->runs++;
    if (!entry->single_use && !is_worn(entry)) {
        make_idle(entry);
        return;
    }
    retire(entry);
    if (!entry->single_use)
        refill(pool, &(struct lease_request){&entry->spec, entry->tenant, .fresh = false}, 1);
}

void pool_warm(struct pool *pool, const struct sandbox_spec *spec)
{
    HOLD(&pool->mutex);
    struct entry *entry = NULL;
    TAILQ_FOREACH (entry, &pool->entries, link)
        if (entry->state != RETIRING && spec_equal(&entry->spec, spec))
            return;
    start(pool, spec);
}

void pool_tidy(struct pool *pool)
{
    HOLD(&pool->mutex);
    int64_t unwanted_ms = clock_ms() - (int64_t)pool->config->max_idle_s * 1000;
    struct entry *entry = NULL;
    TAILQ_FOREACH (entry, &pool->entries, link)
        if (entry->state == IDLE && !sandbox_is_resetting(entry->box) &&
            (is_worn(entry) || entry->used_ms < unwanted_ms))
            retire(entry);
}

struct pool_stats pool_stats(struct pool *pool)
{
    HOLD(&pool->mutex);
    return pool->stats;
}

/* Ends, since each start and each removal has its own time limit. */
static void retire_all(struct pool *pool)
{
    HOLD(&pool->mutex);
    while (pool->stats.containers) {
        struct entry *entry = NULL;
        TAILQ_FOREACH (entry, &pool->entries, link)
            if (entry->state == IDLE)
                retire(entry);
        pthread_cond_wait(&pool->changed, &pool->mutex);
    }
}

void pool_destroy(struct pool *pool)
{
    if (pool)
        retire_all(pool);
    free(pool);
}
