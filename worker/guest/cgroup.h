/* Reads a container's own counters, under cgroup v1 or v2. */
#pragma once

#include "common/base.h"

struct cgroup {
    int memory_fd, cpu_fd; /* -1 where the runtime shows no such file. */
    bool unified;
};

/* `root` is where the container sees its own group: /sys/fs/cgroup. */
struct cgroup cgroup_open(const char *root);
void cgroup_close(struct cgroup *cgroup);

/* Totals since the container started; 0 if they cannot be read. */
uint64_t cgroup_oom_kills(const struct cgroup *cgroup);
uint64_t cgroup_cpu_us(const struct cgroup *cgroup);
