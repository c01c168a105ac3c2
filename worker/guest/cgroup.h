/* Reads a container's own counters, under cgroup v1 or v2. */
#pragma once

#include "common/base.h"

struct cgroup {
    int memory_fd, cpu_fd, usage_fd, stat_fd; /* -1 where the runtime shows no such file. */
    bool unified;
    uint64_t used_bytes, cache_bytes; /* As they were when the cache was last counted. */
};

/* Where the container sees its own group. */
#define CGROUP_ROOT "/sys/fs/cgroup"

/* The descriptors stay open for as long as init lives. */
struct cgroup cgroup_open(const char *root);

/* Totals since the container started; 0 if they cannot be read. */
uint64_t cgroup_oom_kills(const struct cgroup *cgroup);
uint64_t cgroup_cpu_us(const struct cgroup *cgroup);

/* The memory in use, less the cache of files on disks; 0 if it cannot be read. */
uint64_t cgroup_held_bytes(struct cgroup *cgroup);

/* Whether that much more fits, once the cache is dropped. True if the limit cannot be read. */
bool cgroup_has_room(const char *root, uint64_t bytes);

struct cgroup_paging {
    uint64_t cache_bytes; /* Of files on disks, which the kernel can drop. */
    uint64_t major_faults;
};

/* False, at little cost, unless the group has used nearly all of its memory. */
MUST_CHECK bool cgroup_read_if_full(const char *root, struct cgroup_paging *paging);
