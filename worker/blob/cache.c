#include "blob/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "blob/cache_folder.h"
#include "blob/copy.h"
#include "blob/in_folder.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/metrics.h"
#include "common/thread.h"

enum { FETCH_THREADS = 2, RETRY_MS = 1000, MAX_IDLE_MS = 3600 * 1000 };
/* So that the number of entries has a bound too. */
#define LEAST_CHARGE (16 * KIB)

struct cache_item {
    struct blob_copy copy;
    enum { ITEM_WANTED, ITEM_FETCHING, ITEM_WHOLE, ITEM_FAILED } state;
    struct error *failure; /* Of its latest fetch, or NULL. */
    int64_t retry_ms;
    size_t pins; /* Of leases, and of a thread that fetches it. */
    int64_t unused_since_ms;
    TAILQ_ENTRY(cache_item) link; /* Among the unused, while it has no pins. */
};

struct blob_lease {
    struct blob_cache *cache;
    struct blob_opener opener;
    char *tenant;
    TAILQ_ENTRY(blob_lease) link;
    size_t whole; /* So many of its first items are. */
    size_t count;
    struct cache_item *items[];
};

struct blob_cache {
    struct blob_store *store;
    uint64_t max_bytes;
    pthread_mutex_t mutex;
    pthread_cond_t has_work, fetched;
    struct cache_folder folder;
    void *index;                     /* A search tree of the items that have not failed. */
    TAILQ_HEAD(, cache_item) unused; /* The least recently used first. */
    TAILQ_HEAD(, blob_lease) leases; /* The next to be served first. */
    uint64_t bytes, pinned_bytes;
    uint64_t serial, hits, misses, fetched_bytes, failures;
    pthread_t threads[FETCH_THREADS];
    bool has_threads, stopping;
};

struct blob_cache *blob_cache_create(struct blob_store *store)
{
    struct blob_cache *cache = must_alloc(sizeof *cache);
    *cache = (struct blob_cache){
        .store = store,
        .max_bytes = (uint64_t)store->config->blobs.cache_mb * MIB,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .fetched = PTHREAD_COND_INITIALIZER,
        .folder.fd = -1,
    };
    TAILQ_INIT(&cache->unused);
    TAILQ_INIT(&cache->leases);
    return cache;
}

static uint64_t charge(const struct blob_info *blob)
{
    return MAX(blob->size, LEAST_CHARGE);
}

static int compare_items(const void *left, const void *right)
{
    const struct blob_copy *a = &((const struct cache_item *)left)->copy;
    const struct blob_copy *b = &((const struct cache_item *)right)->copy;
    return strcmp(a->blob.hash, b->blob.hash) ?: strcmp(a->tenant, b->tenant) ?: a->blob.of_checkpoint - b->blob.of_checkpoint;
}

static struct cache_item *find_item(const struct blob_lease *lease, const struct blob_info *blob)
{
    struct cache_item key = {.copy = {.tenant = lease->tenant, .blob = *blob}};
    struct cache_item **found = tfind(&key, &lease->cache->index, compare_items);
    return found ? *found : NULL;
}

static void delete_item(struct blob_cache *cache, struct cache_item *item)
{
    if (item->state != ITEM_FAILED)
        tdelete(item, &cache->index, compare_items);
    blob_copy_delete(&item->copy, cache->folder.fd);
    cache->bytes -= charge(&item->copy.blob);
    free(item->copy.tenant);
    free(item->failure);
    free(item);
}

static void pin(struct blob_cache *cache, struct cache_item *item)
{
    if (item->pins++)
        return;
    TAILQ_REMOVE(&cache->unused, item, link);
    cache->pinned_bytes += charge(&item->copy.blob);
}

static void unpin(struct blob_cache *cache, struct cache_item *item)
{
    if (--item->pins)
        return;
    cache->pinned_bytes -= charge(&item->copy.blob);
    item->unused_since_ms = clock_ms();
    if (item->state == ITEM_WHOLE)
        TAILQ_INSERT_TAIL(&cache->unused, item, link);
    else
        delete_item(cache, item);
}

/* Deletes unused items for as long as it holds more, or they were last used before that time. */
static void evict(struct blob_cache *cache, uint64_t max_bytes, int64_t used_before_ms)
{
    for (struct cache_item *item = TAILQ_FIRST(&cache->unused), *next;
         item && (cache->bytes > max_bytes || item->unused_since_ms < used_before_ms);
         item = next) {
        next = TAILQ_NEXT(item, link);
        TAILQ_REMOVE(&cache->unused, item, link);
        delete_item(cache, item);
    }
}

/* The lease's first item that is not whole, or NULL. */
static struct cache_item *first_missing(struct blob_lease *lease)
{
    while (lease->whole < lease->count && lease->items[lease->whole]->state == ITEM_WHOLE)
        lease->whole++;
    return lease->whole < lease->count ? lease->items[lease->whole] : NULL;
}

/* A lease that is served goes to the back, so a large blob holds up no other job's small ones. */
static struct cache_item *take_work(struct blob_cache *cache)
{
    struct blob_lease *lease = NULL;
    TAILQ_FOREACH (lease, &cache->leases, link) {
        struct cache_item *item = first_missing(lease);
        if (item && item->state == ITEM_WANTED && item->retry_ms <= clock_ms()) {
            TAILQ_REMOVE(&cache->leases, lease, link);
            TAILQ_INSERT_TAIL(&cache->leases, lease, link);
            return item;
        }
    }
    return NULL;
}

/* A disk that fills before the cache does gets back what no job needs. */
static bool makes_room(struct blob_cache *cache, struct cache_item *item, const struct error *err)
{
    if (err->code != ERR_OVER_QUOTA || TAILQ_EMPTY(&cache->unused))
        return false;
    evict(cache, 0, INT64_MIN);
    blob_copy_delete(&item->copy, cache->folder.fd);
    return true;
}

static void note_failure(struct blob_cache *cache, struct cache_item *item, const struct error *err)
{
    cache->failures++;
    if (!item->failure) {
        log_warn("cannot fetch the blob %s: %s", item->copy.blob.hash, err->message);
        item->failure = must_alloc(sizeof *item->failure);
    }
    *item->failure = *err;
    if (err->code == ERR_UNAVAILABLE) {
        item->retry_ms = clock_ms() + RETRY_MS;
    } else if (!makes_room(cache, item, err)) {
        tdelete(item, &cache->index, compare_items);
        item->state = ITEM_FAILED;
    }
}

/* It is called with the lock, and gives it up meanwhile. */
static void fetch_part(struct blob_cache *cache, struct cache_item *item)
{
    struct error err = {0};
    bool whole = false;
    uint64_t before = item->copy.fetched;
    pin(cache, item);
    item->state = ITEM_FETCHING;
    bool ok = cache_folder_prepare(&cache->folder, &cache->store->config->blobs, &err);
    int folder = cache->folder.fd;
    pthread_mutex_unlock(&cache->mutex);
    ok = ok && blob_copy_fetch_part(&item->copy, cache->store, folder, &whole, &err);
    pthread_mutex_lock(&cache->mutex);
    cache->fetched_bytes += item->copy.fetched - before;
    item->state = whole ? ITEM_WHOLE : ITEM_WANTED;
    if (ok) {
        free(item->failure);
        item->failure = NULL;
    } else {
        note_failure(cache, item, &err);
    }
    if (item->state != ITEM_WANTED) {
        pthread_cond_broadcast(&cache->fetched);
        pthread_cond_signal(&cache->has_work);
    }
    unpin(cache, item);
}

static void *fetch_thread(void *argument)
{
    struct blob_cache *cache = argument;
    HOLD(&cache->mutex);
    while (!cache->stopping) {
        struct cache_item *item = take_work(cache);
        if (item)
            fetch_part(cache, item);
        else
            condition_wait_until(&cache->has_work, &cache->mutex, clock_ms() + RETRY_MS);
    }
    return NULL;
}

static void start_fetching(struct blob_cache *cache)
{
    for (size_t i = 0; !cache->has_threads && i < FETCH_THREADS; i++)
        cache->threads[i] = thread_start("blob-fetch", fetch_thread, cache);
    cache->has_threads = true;
    pthread_cond_signal(&cache->has_work);
}

static void stop_fetching(struct blob_cache *cache)
{
    pthread_mutex_lock(&cache->mutex);
    cache->stopping = true;
    pthread_cond_broadcast(&cache->has_work);
    pthread_mutex_unlock(&cache->mutex);
    for (size_t i = 0; cache->has_threads && i < FETCH_THREADS; i++)
        pthread_join(cache->threads[i], NULL);
}

static void detach(struct blob_cache *cache, struct blob_lease *lease)
{
    HOLD(&cache->mutex);
    TAILQ_REMOVE(&cache->leases, lease, link);
    for (size_t i = 0; i < lease->count; i++)
        unpin(cache, lease->items[i]);
    lease->cache = NULL;
}

void blob_cache_free(struct blob_cache *cache)
{
    if (!cache)
        return;
    stop_fetching(cache);
    while (!TAILQ_EMPTY(&cache->leases))
        detach(cache, TAILQ_FIRST(&cache->leases));
    evict(cache, 0, INT64_MIN);
    cache_folder_remove(&cache->folder);
    free(cache);
}

void blob_cache_expire(struct blob_cache *cache)
{
    cache_folders_sweep(&cache->store->config->blobs);
    HOLD(&cache->mutex);
    evict(cache, cache->max_bytes, clock_ms() - MAX_IDLE_MS);
}

void blob_cache_put_metrics(struct blob_cache *cache, struct buf *out)
{
    HOLD(&cache->mutex);
    metrics_describe(out, "sandq_blob_cache_total", "counter",
                     "Blobs that a job found in the cache (hit), and that were fetched (miss).");
    metrics_put(out, "sandq_blob_cache_total", "result=\"hit\"", (double)cache->hits);
    metrics_put(out, "sandq_blob_cache_total", "result=\"miss\"", (double)cache->misses);
    metrics_put_gauge(out, "sandq_blob_cache_bytes", "Disk that the cache of blobs takes.",
                      cache->bytes);
    metrics_put_counter(out, "sandq_blob_fetched_bytes_total", "Bytes fetched from the blob store.",
                        cache->fetched_bytes);
    metrics_put_counter(out, "sandq_checkpoint_stored_bytes_total",
                        "Bytes that checkpoints and snapshots have sent to the blob store.",
                        cache->store->checkpoint_bytes);
    metrics_put_counter(out, "sandq_blob_fetch_failures_total",
                        "Fetches from the blob store that failed.", cache->failures);
}

static int compare_hash_with_item(const void *hash, const void *item)
{
    return strcmp(hash, (*(struct cache_item *const *)item)->copy.blob.hash);
}

static int open_copy(void *context, const char *hash, struct error *err)
{
    struct blob_lease *lease = context;
    struct blob_cache *cache = lease->cache;
    HOLD(&cache->mutex);
    struct cache_item *item = *(struct cache_item **)bsearch(
        hash, lease->items, lease->count, sizeof(void *), compare_hash_with_item);
    int fd = -1;
    if (item->state == ITEM_WHOLE)
        fd = openat(cache->folder.fd, item->copy.name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_format(err, ERR_SYSTEM, "cannot open the worker's copy of the blob %s", hash);
    return fd;
}

static int open_local(void *context, const char *hash, struct error *err)
{
    const struct blob_lease *lease = context;
    int fd = folder_open_blob(lease->cache->store, lease->tenant, hash, err);
    if (fd < 0)
        err->code = ERR_SYSTEM;
    return fd;
}

static bool check_room(const struct blob_lease *lease, const struct blob_info *blobs,
                       struct error *err)
{
    const struct blob_cache *cache = lease->cache;
    uint64_t all = 0;
    uint64_t added = 0;
    for (size_t i = 0; i < lease->count; i++) {
        const struct cache_item *item = find_item(lease, &blobs[i]);
        all += charge(&blobs[i]);
        added += item && item->pins ? 0 : charge(&blobs[i]);
    }
    if (all > cache->max_bytes)
        return error_set(err, ERR_TOO_LARGE,
                         "the job's blobs take %" PRIu64 " MiB, and the worker's cache has %" PRIu64
                         "; split the job, or have the operator raise blobs.cache_mb",
                         howmany(all, MIB), cache->max_bytes / MIB);
    if (cache->pinned_bytes + added > cache->max_bytes)
        return error_set(err, ERR_CONFLICT, "other jobs' blobs fill blobs.cache_mb");
    return true;
}

static struct cache_item *add_item(const struct blob_lease *lease, const struct blob_info *blob)
{
    struct blob_cache *cache = lease->cache;
    struct cache_item *item = must_alloc(sizeof *item);
    item->copy = (struct blob_copy){.tenant = must_strdup(lease->tenant), .blob = *blob};
    text_format(item->copy.name, sizeof item->copy.name, "%" PRIu64, ++cache->serial);
    if (!tsearch(item, &cache->index, compare_items))
        abort();
    TAILQ_INSERT_TAIL(&cache->unused, item, link);
    cache->bytes += charge(blob);
    return item;
}

/* Something other than the worker may have deleted the file. */
static void fetch_again_if_lost(struct blob_cache *cache, struct cache_item *item)
{
    if (item->state != ITEM_WHOLE || faccessat(cache->folder.fd, item->copy.name, F_OK, 0) == 0)
        return;
    blob_copy_delete(&item->copy, cache->folder.fd);
    item->state = ITEM_WANTED;
}

static bool pin_all(struct blob_lease *lease, const struct blob_info *blobs, struct error *err)
{
    struct blob_cache *cache = lease->cache;
    HOLD(&cache->mutex);
    if (!check_room(lease, blobs, err))
        return false;
    for (size_t i = 0; i < lease->count; i++) {
        struct cache_item *item = find_item(lease, &blobs[i]);
        cache->hits += item != NULL;
        cache->misses += item == NULL;
        lease->items[i] = item ?: add_item(lease, &blobs[i]);
        pin(cache, lease->items[i]);
        fetch_again_if_lost(cache, lease->items[i]);
    }
    evict(cache, cache->max_bytes, INT64_MIN);
    TAILQ_INSERT_TAIL(&cache->leases, lease, link);
    return true;
}

struct blob_lease *blob_cache_lease(struct blob_cache *cache, const char *tenant,
                                    const struct blob_info *blobs, size_t count, struct error *err)
{
    bool is_local = !cache->store->db;
    struct blob_lease *lease = must_alloc(sizeof *lease + count * sizeof(void *));
    *lease = (struct blob_lease){
        .cache = cache,
        .opener = {.open = is_local ? open_local : open_copy, .context = lease},
        .tenant = must_strdup(tenant),
        .count = is_local ? 0 : count,
    };
    if (pin_all(lease, blobs, err))
        return lease;
    free(lease->tenant);
    free(lease);
    return NULL;
}

bool blob_lease_await(struct blob_lease *lease, int64_t deadline_ms, struct error *err)
{
    struct blob_cache *cache = lease->cache;
    HOLD(&cache->mutex);
    const struct cache_item *item = first_missing(lease);
    if (item)
        start_fetching(cache);
    while (item && item->state != ITEM_FAILED && clock_ms() < deadline_ms) {
        condition_wait_until(&cache->fetched, &cache->mutex, deadline_ms);
        item = first_missing(lease);
    }
    if (!item)
        return true;
    if (item->state != ITEM_FAILED)
        return error_set(err, ERR_UNAVAILABLE, "%s",
                         item->failure ? item->failure->message : "the store is slow");
    *err = *item->failure;
    if (err->code != ERR_NOT_FOUND)
        err->code = ERR_SYSTEM;
    return false;
}

const struct blob_opener *blob_lease_opener(const struct blob_lease *lease)
{
    return &lease->opener;
}

void blob_lease_end(struct blob_lease *lease)
{
    if (!lease)
        return;
    if (lease->cache)
        detach(lease->cache, lease);
    free(lease->tenant);
    free(lease);
}
