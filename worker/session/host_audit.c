#include "session/host_audit.h"

#include "common/clock.h"
#include "session/hosts.h"
#include "session/registry_state.h"

enum { QUIET_MS = 2000, MOST_AT_ONCE = 64 };

static struct session *acquire_with_hosts(struct session_registry *registry)
{
    HOLD(&registry->mutex);
    int64_t now_ms = clock_ms();
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link) {
        if (!session->busy && session->proxy && now_ms - session->used_ms >= QUIET_MS &&
            egress_proxy_has_new_hosts(session->proxy)) {
            session->busy = true;
            break;
        }
    }
    return session;
}

void session_hosts_audit_idle(struct session_registry *registry)
{
    bool ok = true;
    for (int i = 0; ok && i < MOST_AT_ONCE; i++) {
        struct session *session = acquire_with_hosts(registry);
        if (!session)
            return;
        ok = session_audit_hosts(session, registry->db, registry->host->owner.worker);
        HOLD(&registry->mutex);
        session->busy = false;
    }
}
