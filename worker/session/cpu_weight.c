#include "session/cpu_weight.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "session/session.h"

enum { LENT_WEIGHT_MS = 5000 };

/* Needs the mutex held. A call that fails may have taken effect, so the lower weight is noted. */
static bool set_weight(struct session *session, uint32_t weight)
{
    struct error err = {0};
    session->weight.now = MIN(session->weight.now, weight);
    if (!docker_set_cpu_weight(session->docker, session->container, weight, &err)) {
        log_warn("cannot change the CPU weight of the session \"%s\": %s", session->key.name,
                 err.message);
        return false;
    }
    session->weight.now = weight;
    return true;
}

/* init has the same weight, so on a busy host even a file step or the removal would crawl. */
static void raise_weight(struct session *session, uint32_t weight)
{
    HOLD(&session->weight.mutex);
    if (session->weight.now < weight && !sandbox_has_ended(session->box))
        set_weight(session, weight);
}

void session_restore_weight(struct session *session)
{
    raise_weight(session, CPU_WEIGHT_NORMAL);
}

void session_lend_weight(struct session *session)
{
    if (session->weight.now != CPU_WEIGHT_LOWEST)
        return;
    session->weight.lent_until_ms = clock_ms() + LENT_WEIGHT_MS;
    raise_weight(session, session->weight.share);
}

void session_favour_processes(struct session *session, int64_t until_ms)
{
    if (until_ms <= clock_ms())
        return;
    session->weight.favoured_until_ms = MAX(session->weight.favoured_until_ms, until_ms);
    raise_weight(session, session->weight.share);
}

bool session_is_favoured(const struct session *session)
{
    return clock_ms() < session->weight.favoured_until_ms;
}

static bool has_worked(const struct session *session)
{
    return session->usage.cpu_us > session->counted_cpu_us + SESSION_QUIET_CPU_US;
}

bool session_takes_share(const struct session *session)
{
    return has_worked(session) &&
           (clock_ms() < session->weight.lent_until_ms || session_is_favoured(session));
}

/* It goes by halves, so that most starts and ends of a process change no other session. */
uint32_t weight_share(uint32_t cpus, size_t tenants, size_t sessions)
{
    uint64_t most = (uint64_t)CPU_WEIGHT_NORMAL * MAX(cpus, 1U) / (tenants * sessions);
    uint32_t share = CPU_WEIGHT_NORMAL;
    while (share > most && share > 2 * CPU_WEIGHT_LOWEST)
        share /= 2;
    return share;
}

static uint32_t due_weight(const struct session *session)
{
    if (!has_worked(session))
        return session->weight.now;
    return session_takes_share(session) ? session->weight.share : CPU_WEIGHT_LOWEST;
}

bool session_needs_other_weight(const struct session *session)
{
    return due_weight(session) != session->weight.now && !sandbox_has_ended(session->box);
}

bool session_adjust_weight(struct session *session)
{
    HOLD(&session->weight.mutex);
    return set_weight(session, due_weight(session));
}
