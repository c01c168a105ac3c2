#include "guest/init/thrashing.h"

#include "guest/cgroup.h"

/* A large runtime that starts from a cold disk takes a few hundred faults. */
enum { FAULTS_TO_GIVE_UP = 2000, FAULTS_TO_EXPLAIN = 200 };
/* With more cache than this, a program that faults is reading a large file, and gets on. */
#define ENOUGH_CACHE_BYTES (32 * MIB)

bool thrashing_sample(struct thrashing *thrashing)
{
    struct cgroup_paging paging;
    bool is_short =
        cgroup_read_if_full(CGROUP_ROOT, &paging) && paging.cache_bytes < ENOUGH_CACHE_BYTES;
    if (is_short && thrashing->was_short)
        thrashing->faults += paging.major_faults - thrashing->last_total;
    thrashing->was_short = is_short;
    thrashing->last_total = is_short ? paging.major_faults : 0;
    return thrashing->faults >= FAULTS_TO_GIVE_UP;
}

bool thrashing_explains_timeout(const struct thrashing *thrashing)
{
    return thrashing->was_short && thrashing->faults >= FAULTS_TO_EXPLAIN;
}
