#include "pipeline/compile_cache.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/thread.h"

enum {
    ENTRY_OVERHEAD_BYTES = 4096, /* It also bounds the number of entries and tenants. */
    MIN_ENTRIES = 8,
    CANCEL_POLL_MS = 100,
    /* If this many compiles in a row leave nothing, the rest need not take turns. */
    MAX_COMPILES_AWAITED = 2,
};

struct cached_output {
    struct compile_key key; /* First, so that the tree can be searched with a key alone. */
    struct compile_output output;
    struct tenant_outputs *tenant;
    TAILQ_ENTRY(cached_output) link, age_link;
    size_t bytes;
    size_t references; /* The cache's own, and those of jobs that are sending it. */
};

struct tenant_outputs {
    char name[MAX_ID_BYTES + 1];
    size_t bytes;
    TAILQ_HEAD(, cached_output) entries; /* The least recently used first. Never empty. */
    TAILQ_ENTRY(tenant_outputs) link;
};

struct compile_cache {
    size_t max_bytes;
    pthread_mutex_t mutex;
    pthread_cond_t compile_ended;
    void *entries;                      /* A search tree. */
    TAILQ_HEAD(, cached_output) by_age; /* The oldest first. */
    TAILQ_HEAD(, tenant_outputs) tenants;
    TAILQ_HEAD(, compile_request) compiling; /* At most one for each key. */
    TAILQ_HEAD(, compile_request) waiting;
    struct compile_cache_stats stats;
};

/* The static functions need the mutex held. */

static int compare_keys(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct compile_key));
}

static struct cached_output *find_entry(const struct compile_cache *cache,
                                        const struct compile_key *key)
{
    struct cached_output **found = tfind(key, &cache->entries, compare_keys);
    return found ? *found : NULL;
}

static void drop_reference(struct cached_output *entry)
{
    if (--entry->references)
        return;
    compile_output_free(&entry->output);
    free(entry);
}

static void remove_entry(struct compile_cache *cache, struct cached_output *entry)
{
    struct tenant_outputs *tenant = entry->tenant;
    tdelete(entry, &cache->entries, compare_keys);
    TAILQ_REMOVE(&tenant->entries, entry, link);
    TAILQ_REMOVE(&cache->by_age, entry, age_link);
    tenant->bytes -= entry->bytes;
    cache->stats.bytes -= entry->bytes;
    drop_reference(entry);
    if (!TAILQ_EMPTY(&tenant->entries))
        return;
    TAILQ_REMOVE(&cache->tenants, tenant, link);
    free(tenant);
}

/* Otherwise tenants that have left would keep their shares. */
static void remove_expired(struct compile_cache *cache, int64_t now_ms)
{
    struct cached_output *entry = TAILQ_FIRST(&cache->by_age);
    while (entry && compile_output_has_expired(&entry->output, now_ms)) {
        struct cached_output *next = TAILQ_NEXT(entry, age_link);
        remove_entry(cache, entry);
        entry = next;
    }
}

static struct tenant_outputs *find_largest_tenant(const struct compile_cache *cache)
{
    struct tenant_outputs *largest = TAILQ_FIRST(&cache->tenants);
    struct tenant_outputs *tenant = NULL;
    TAILQ_FOREACH (tenant, &cache->tenants, link)
        if (tenant->bytes > largest->bytes)
            largest = tenant;
    return largest;
}

/* Room is made first, so that the jobs which wait for a new entry find it. */
static void make_room(struct compile_cache *cache, size_t bytes)
{
    remove_expired(cache, clock_ms());
    while (cache->stats.bytes + bytes > cache->max_bytes && !TAILQ_EMPTY(&cache->tenants))
        remove_entry(cache, TAILQ_FIRST(&find_largest_tenant(cache)->entries));
}

static struct tenant_outputs *find_or_add_tenant(struct compile_cache *cache, const char *name)
{
    struct tenant_outputs *tenant = NULL;
    TAILQ_FOREACH (tenant, &cache->tenants, link)
        if (strcmp(tenant->name, name) == 0)
            return tenant;
    tenant = must_alloc(sizeof *tenant);
    text_format(tenant->name, sizeof tenant->name, "%s", name);
    TAILQ_INIT(&tenant->entries);
    TAILQ_INSERT_TAIL(&cache->tenants, tenant, link);
    return tenant;
}

static size_t output_bytes(const struct compile_output *output)
{
    return output->build.frames.len + output->streams[STREAM_STDOUT].len +
           output->streams[STREAM_STDERR].len;
}

static void add_entry(struct compile_cache *cache, const struct compile_request *request,
                      const struct compile_output *output)
{
    struct cached_output *old = find_entry(cache, &request->key);
    if (old)
        remove_entry(cache, old);
    size_t bytes = ENTRY_OVERHEAD_BYTES + output_bytes(output);
    make_room(cache, bytes);
    struct cached_output *entry = must_alloc(sizeof *entry);
    *entry = (struct cached_output){
        .key = request->key,
        .output = *output,
        .tenant = find_or_add_tenant(cache, request->tenant),
        .bytes = bytes,
        .references = 1,
    };
    buf_shrink(&entry->output.build.frames);
    tsearch(entry, &cache->entries, compare_keys);
    TAILQ_INSERT_TAIL(&entry->tenant->entries, entry, link);
    TAILQ_INSERT_TAIL(&cache->by_age, entry, age_link);
    entry->tenant->bytes += entry->bytes;
    cache->stats.bytes += entry->bytes;
}

static struct cached_output *find_serving(const struct compile_cache *cache,
                                          const struct compile_request *request)
{
    struct cached_output *entry = find_entry(cache, &request->key);
    if (entry && compile_output_serves(&entry->output, request->timeout_ms, clock_ms()))
        return entry;
    return NULL;
}

static bool is_being_compiled(const struct compile_cache *cache, const struct compile_key *key)
{
    const struct compile_request *request = NULL;
    TAILQ_FOREACH (request, &cache->compiling, link)
        if (compare_keys(&request->key, key) == 0)
            return true;
    return false;
}

static bool should_wait(const struct compile_cache *cache, const struct compile_request *request)
{
    return is_being_compiled(cache, &request->key) &&
           request->compiles_awaited < MAX_COMPILES_AWAITED &&
           clock_left_ms(request->deadline_ms) > 0 && !fd_wait_readable(request->cancel_fd, 0);
}

static struct cached_output *await_entry(struct compile_cache *cache,
                                         struct compile_request *request)
{
    struct cached_output *entry = find_serving(cache, request);
    TAILQ_INSERT_TAIL(&cache->waiting, request, link);
    cache->stats.waiting++;
    while (!entry && should_wait(cache, request)) {
        condition_wait_until(&cache->compile_ended, &cache->mutex,
                             MIN(clock_ms() + CANCEL_POLL_MS, request->deadline_ms));
        entry = find_serving(cache, request);
    }
    cache->stats.waiting--;
    TAILQ_REMOVE(&cache->waiting, request, link);
    return entry;
}

static void wake_waiters(struct compile_cache *cache, const struct compile_key *key)
{
    struct compile_request *request = NULL;
    TAILQ_FOREACH (request, &cache->waiting, link)
        if (compare_keys(&request->key, key) == 0)
            request->compiles_awaited++;
    pthread_cond_broadcast(&cache->compile_ended);
}

struct compile_cache *compile_cache_create(size_t max_bytes)
{
    struct compile_cache *cache = must_alloc(sizeof *cache);
    *cache = (struct compile_cache){
        .max_bytes = max_bytes,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .compile_ended = PTHREAD_COND_INITIALIZER,
    };
    TAILQ_INIT(&cache->by_age);
    TAILQ_INIT(&cache->tenants);
    TAILQ_INIT(&cache->compiling);
    TAILQ_INIT(&cache->waiting);
    return cache;
}

void compile_cache_free(struct compile_cache *cache)
{
    if (cache)
        make_room(cache, cache->max_bytes);
    free(cache);
}

size_t compile_cache_max_output(const struct compile_cache *cache)
{
    return cache->max_bytes / MIN_ENTRIES;
}

const struct compile_output *compile_cache_get(struct compile_cache *cache,
                                               struct compile_request *request)
{
    HOLD(&cache->mutex);
    struct cached_output *entry = await_entry(cache, request);
    if (entry) {
        cache->stats.hits++;
        entry->references++;
        TAILQ_REMOVE(&entry->tenant->entries, entry, link);
        TAILQ_INSERT_TAIL(&entry->tenant->entries, entry, link);
        return &entry->output;
    }
    cache->stats.misses++;
    request->is_awaited = !is_being_compiled(cache, &request->key);
    if (request->is_awaited)
        TAILQ_INSERT_TAIL(&cache->compiling, request, link);
    return NULL;
}

void compile_cache_release(struct compile_cache *cache, const struct compile_output *output)
{
    HOLD(&cache->mutex);
    drop_reference((void *)((const char *)output - offsetof(struct cached_output, output)));
}

void compile_cache_end_miss(struct compile_cache *cache, struct compile_request *request,
                            struct compile_output *output)
{
    HOLD(&cache->mutex);
    if (output && output_bytes(output) <= compile_cache_max_output(cache)) {
        add_entry(cache, request, output);
        *output = (struct compile_output){0};
    }
    if (!request->is_awaited)
        return;
    TAILQ_REMOVE(&cache->compiling, request, link);
    wake_waiters(cache, &request->key);
}

struct compile_cache_stats compile_cache_stats(struct compile_cache *cache)
{
    HOLD(&cache->mutex);
    return cache->stats;
}
