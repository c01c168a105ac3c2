#include "sandbox/pool_metrics.h"

#include "common/metrics.h"

static void put_leases(const struct pool_stats *stats, struct buf *out)
{
    static const char *const sources[SOURCE_COUNT] = {
        [SOURCE_OWN] = "source=\"own\"",
        [SOURCE_BLANK] = "source=\"blank\"",
        [SOURCE_RESIZED] = "source=\"resized\"",
        [SOURCE_STARTED] = "source=\"started\"",
    };
    const uint64_t *leases = stats->leases;
    metrics_describe(out, "sandq_pool_leases_total", "counter",
                     "Leases that found a sandbox (hit) or waited for one to start (miss).");
    metrics_put(out, "sandq_pool_leases_total", "result=\"hit\"", (double)stats->hits);
    metrics_put(out, "sandq_pool_leases_total", "result=\"miss\"", (double)stats->misses);
    metrics_describe(out, "sandq_pool_lease_sources_total", "counter",
                     "Leases, by whether they took the tenant's own container or a blank one, or "
                     "waited for a resize or a start.");
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        metrics_put(out, "sandq_pool_lease_sources_total", sources[i], (double)leases[i]);
}

static void put_memory(const struct pool_stats *stats, struct buf *out)
{
    const char *charged = "sandq_memory_charged_bytes";
    metrics_put_gauge(out, "sandq_memory_budget_bytes", "The memory that all containers share.",
                      stats->budget_mb * MIB);
    metrics_describe(out, charged, "gauge", "What is charged to that budget.");
    metrics_put(out, charged, "use=\"jobs\"", (double)(stats->busy_mb * MIB));
    metrics_put(out, charged, "use=\"idle\"", (double)(stats->idle_mb * MIB));
    metrics_put(out, charged, "use=\"sessions\"", (double)(stats->sessions_mb * MIB));
    metrics_put(out, charged, "use=\"installers\"", (double)(stats->installers_mb * MIB));
    metrics_put(out, charged, "use=\"spares\"", (double)(stats->spares_mb * MIB));
    metrics_put_gauge(out, "sandq_pool_waiting",
                      "Jobs that wait in their slots for room in the pool.",
                      stats->waiting_for_room);
    metrics_put_counter(out, "sandq_pool_evictions_total",
                        "Idle containers that were removed to make room.", stats->evictions);
}

void pool_put_metrics(struct pool *pool, struct buf *out)
{
    struct pool_stats stats = pool_stats(pool);
    put_leases(&stats, out);
    metrics_put_gauge(out, "sandq_pool_containers", "Containers, busy or idle.", stats.containers);
    metrics_put_gauge(out, "sandq_pool_blank_containers",
                      "Idle containers that no job has entered.", stats.blanks);
    put_memory(&stats, out);
}
