/* What the engine says of itself. */
#include <string.h>

#include "common/log.h"
#include "docker/http.h"

enum { INFO_TIMEOUT_S = 20 };

static cJSON *fetch_info(struct docker *docker, struct error *err)
{
    return http_fetch_json(docker, &(struct request){"GET", "/info", .timeout_s = INFO_TIMEOUT_S},
                           err);
}

bool docker_describe(struct docker *docker, struct buf *out, struct error *err)
{
    AUTO_JSON cJSON *info = fetch_info(docker, err);
    if (info)
        buf_printf(out, "Docker %s, cgroup v%s", member_text(info, "ServerVersion"),
                   member_text(info, "CgroupVersion"));
    return info;
}

/* When two containers leave one of its networks at once, even "none", Docker 20.10 can deadlock,
 * and then starts and removes nothing until it is restarted: github.com/moby/moby/issues/46661.
 * Without the engine, the runtime must bring the loopback up, and only runc is known to. */
static enum offline_mode choose_offline_mode(const cJSON *info, const char *runtime)
{
    bool is_runc = strcmp(*runtime ? runtime : member_text(info, "DefaultRuntime"), "runc") == 0;
    return is_runc && starts_with(member_text(info, "ServerVersion"), "20.10.") ? OFFLINE_BY_RUNTIME
                                                                                : OFFLINE_BY_ENGINE;
}

enum offline_mode docker_offline_mode(struct docker *docker, struct error *err)
{
    _Atomic enum offline_mode *known = http_known_offline_mode(docker);
    enum offline_mode mode = *known;
    if (mode != OFFLINE_UNKNOWN)
        return mode;
    struct error cause = {0};
    AUTO_JSON cJSON *info = fetch_info(docker, &cause);
    if (!info && cause.code == ERR_UNAVAILABLE) {
        *err = cause;
        return OFFLINE_UNKNOWN;
    }
    /* A proxy in front of the engine may refuse the question. */
    if (!info)
        log_warn("cannot ask Docker for /info, which tells how to keep 20.10 from hanging: %s",
                 cause.message);
    mode = info ? choose_offline_mode(info, http_config(docker)->runtime) : OFFLINE_BY_ENGINE;
    *known = mode;
    return mode;
}

/* A deadlocked engine still answers a ping, but not the question that follows a failure. */
bool docker_ping(struct docker *docker, struct error *err)
{
    return http_ping(docker, err) && docker_offline_mode(docker, err) != OFFLINE_UNKNOWN;
}
