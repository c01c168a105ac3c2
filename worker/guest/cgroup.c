#include "guest/cgroup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEARLY_FULL_BYTES (4 * MIB)
#define SMALL_CHANGE_BYTES (4 * MIB)

static bool is_unified(int folder)
{
    return faccessat(folder, "cgroup.controllers", F_OK, 0) == 0;
}

static const char *usage_file(bool unified)
{
    return unified ? "memory.current" : "memory/memory.usage_in_bytes";
}

static const char *limit_file(bool unified)
{
    return unified ? "memory.max" : "memory/memory.limit_in_bytes";
}

static const char *stat_file(bool unified)
{
    return unified ? "memory.stat" : "memory/memory.stat";
}

struct cgroup cgroup_open(const char *root)
{
    AUTO_FD int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool unified = is_unified(folder);
    const char *memory = unified ? "memory.events" : "memory/memory.oom_control";
    const char *cpu = unified ? "cpu.stat" : "cpuacct/cpuacct.usage";
    return (struct cgroup){
        .memory_fd = openat(folder, memory, O_RDONLY | O_CLOEXEC),
        .cpu_fd = openat(folder, cpu, O_RDONLY | O_CLOEXEC),
        .usage_fd = openat(folder, usage_file(unified), O_RDONLY | O_CLOEXEC),
        .stat_fd = openat(folder, stat_file(unified), O_RDONLY | O_CLOEXEC),
        .unified = unified,
    };
}

/* The number after `label`, which starts with a newline so that it matches a line's start. */
static uint64_t read_counter(int fd, const char *label)
{
    char text[4096] = "\n";
    if (pread(fd, text + 1, sizeof text - 2, 0) <= 0)
        return 0;
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

uint64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
    return read_counter(cgroup->memory_fd, "\noom_kill ");
}

uint64_t cgroup_cpu_us(const struct cgroup *cgroup)
{
    return cgroup->unified ? read_counter(cgroup->cpu_fd, "\nusage_usec ")
                           : read_counter(cgroup->cpu_fd, "\n") / 1000;
}

static uint64_t read_cache_bytes(int stat)
{
    return read_counter(stat, "\nactive_file ") + read_counter(stat, "\ninactive_file ");
}

uint64_t cgroup_held_bytes(struct cgroup *cgroup)
{
    uint64_t used = read_counter(cgroup->usage_fd, "\n");
    /* Counting the cache takes the kernel too long to do after every job. */
    if (MAX(used, cgroup->used_bytes) - MIN(used, cgroup->used_bytes) > SMALL_CHANGE_BYTES) {
        cgroup->used_bytes = used;
        cgroup->cache_bytes = read_cache_bytes(cgroup->stat_fd);
    }
    return used > cgroup->cache_bytes ? used - cgroup->cache_bytes : used;
}

static uint64_t read_number(int folder, const char *name)
{
    AUTO_FD int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    return read_counter(fd, "\n");
}

bool cgroup_has_room(const char *root, uint64_t bytes)
{
    AUTO_FD int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool unified = is_unified(folder);
    uint64_t limit = read_number(folder, limit_file(unified));
    uint64_t needed = read_number(folder, usage_file(unified)) + bytes;
    if (limit == 0 || needed <= limit)
        return true;
    AUTO_FD int stat = openat(folder, stat_file(unified), O_RDONLY | O_CLOEXEC);
    return needed - limit <= read_cache_bytes(stat);
}

bool cgroup_read_if_full(const char *root, struct cgroup_paging *paging)
{
    AUTO_FD int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool unified = is_unified(folder);
    uint64_t limit = read_number(folder, limit_file(unified));
    uint64_t used = read_number(folder, usage_file(unified));
    if (limit == 0 || used + NEARLY_FULL_BYTES < limit)
        return false;
    AUTO_FD int stat = openat(folder, stat_file(unified), O_RDONLY | O_CLOEXEC);
    *paging = (struct cgroup_paging){
        .cache_bytes = read_cache_bytes(stat),
        .major_faults = read_counter(stat, "\npgmajfault "),
    };
    return true;
}
