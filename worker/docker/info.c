/* Asks the engine about itself, and refuses one that cannot hold sandboxes. docker.h declares the
 * calls. */
#include <string.h>

#include "common/log.h"
#include "docker/http.h"

enum { INFO_TIMEOUT_S = 20 };
enum { TRAITS_KNOWN = 1, TRAIT_DEADLOCKS = 2, TRAIT_PODMAN = 4 };

/* init is built with this program, so for the same architecture, which must be one of these two.
 * Docker gives the kernel's name for an architecture, and Podman gives Go's. */
#if defined(__x86_64__)
#define ARCHITECTURE "x86_64"
#define GO_ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "aarch64"
#define GO_ARCHITECTURE "arm64"
#endif

static cJSON *fetch_info(struct docker *docker, struct error *err)
{
    struct engine_request request = {.method = "GET", .path = "/info", .timeout_s = INFO_TIMEOUT_S};
    return http_fetch_json(docker, &request, err);
}

bool docker_describe(struct docker *docker, struct buf *out, struct error *err)
{
    AUTO_JSON cJSON *info = fetch_info(docker, err);
    if (info)
        buf_printf(out, "Docker %s, cgroup v%s", member_text(info, "ServerVersion"),
                   member_text(info, "CgroupVersion"));
    return info;
}

uint32_t docker_memory_mb(struct docker *docker)
{
    struct error ignored = {0};
    AUTO_JSON cJSON *info = fetch_info(docker, &ignored);
    double mb = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(info, "MemTotal")) / MIB;
    return mb > 0 && mb < UINT32_MAX ? (uint32_t)mb : 0;
}

/* When two containers leave one of its networks at once, even "none", Docker 20.10 can deadlock,
 * and then starts and removes nothing until it is restarted: github.com/moby/moby/issues/46661.
 * Without the engine, the runtime must bring the loopback up, and only runc is known to. */
static bool can_deadlock(const cJSON *info, const char *runtime)
{
    bool is_runc = strcmp(*runtime ? runtime : member_text(info, "DefaultRuntime"), "runc") == 0;
    return is_runc && starts_with(member_text(info, "ServerVersion"), "20.10.");
}

static bool check_architecture(const cJSON *info, struct error *err)
{
    const char *theirs = member_text(info, "Architecture");
    if (!*theirs || strcmp(theirs, ARCHITECTURE) == 0 || strcmp(theirs, GO_ARCHITECTURE) == 0)
        return true;
    return error_set(err, ERR_UNAVAILABLE,
                     "Docker's host has the architecture %s, and this sandq is built for %s: use a "
                     "sandq built for that host, or set DOCKER_HOST to another engine",
                     theirs, ARCHITECTURE);
}

/* Podman adds this member to Docker's. */
static bool is_podman(const cJSON *info)
{
    return *member_text(info, "BuildahVersion");
}

/* A rootless engine with no cgroups accepts every limit with no warning, and applies none. */
static bool check_limits(const cJSON *info, struct error *err)
{
    static const struct {
        const char *member, *controller;
    } limits[] = {{"MemoryLimit", "memory"}, {"CpuCfsQuota", "cpu"}, {"PidsLimit", "pids"}};
    bool is_v2 = strcmp(member_text(info, "CgroupVersion"), "2") == 0;
    bool is_rootless_podman = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(info, "Rootless"));
    if (strcmp(member_text(info, "CgroupDriver"), "none") == 0 || (is_rootless_podman && !is_v2))
        return error_set(err, ERR_UNAVAILABLE,
                         "Docker runs without cgroups, so jobs would have no limits. A rootless "
                         "engine needs cgroup v2 and systemd, with the memory, cpu and pids "
                         "controllers delegated to its user");
    /* Podman looks for the files of cgroup v1, so under v2 it denies limits that it applies. */
    if (is_podman(info) && is_v2)
        return true;
    for (size_t i = 0; i < ARRAY_LEN(limits); i++)
        if (cJSON_IsFalse(cJSON_GetObjectItemCaseSensitive(info, limits[i].member)))
            return error_set(err, ERR_UNAVAILABLE,
                             "Docker cannot apply %s limits. Turn that cgroup controller on, and "
                             "for a rootless engine delegate it to the engine's user",
                             limits[i].controller);
    return true;
}

/* Returns 0 on failure, and for an engine that cannot hold sandboxes. */
static unsigned learn_traits(struct docker *docker, struct error *err)
{
    _Atomic unsigned *known = http_known_traits(docker);
    unsigned traits = *known;
    if (traits)
        return traits;
    struct error cause = {0};
    AUTO_JSON cJSON *info = fetch_info(docker, &cause);
    if (!info && cause.code == ERR_UNAVAILABLE) {
        *err = cause;
        return 0;
    }
    /* A proxy in front of the engine may refuse the question. */
    if (!info)
        log_warn("cannot ask Docker for /info, which tells whether it applies limits, and how to "
                 "keep 20.10 from hanging: %s",
                 cause.message);
    if (!check_architecture(info, err) || !check_limits(info, err))
        return 0;
    traits = TRAITS_KNOWN;
    if (can_deadlock(info, http_config(docker)->runtime))
        traits |= TRAIT_DEADLOCKS;
    if (is_podman(info))
        traits |= TRAIT_PODMAN;
    *known = traits;
    return traits;
}

enum offline_mode docker_offline_mode(struct docker *docker, struct error *err)
{
    unsigned traits = learn_traits(docker, err);
    if (!traits)
        return OFFLINE_UNKNOWN;
    return traits & TRAIT_DEADLOCKS ? OFFLINE_BY_RUNTIME : OFFLINE_BY_ENGINE;
}

bool docker_is_podman(struct docker *docker)
{
    struct error ignored = {0};
    return learn_traits(docker, &ignored) & TRAIT_PODMAN;
}

bool docker_check_engine(struct docker *docker, struct error *err)
{
    return learn_traits(docker, err);
}

/* A deadlocked engine still answers a ping, but not the question that follows a failure. */
bool docker_ping(struct docker *docker, struct error *err)
{
    return http_ping(docker, err) && docker_check_engine(docker, err);
}
