#include "session/ownership.h"

#include "common/clock.h"
#include "session/registry_state.h"

/* Other workers wait far longer than this before they take a worker for dead. */
enum { TRUST_DATABASE_MS = 1000 };

bool session_registry_publish_capacity(struct session_registry *registry, struct error *err)
{
    return session_host_set_capacity(registry->db, registry->host->owner.worker,
                                     registry->host->config->queue.prefix, registry->capacity, err);
}

static enum session_state check_health(struct session *session, const void *context)
{
    const struct session_registry *registry = context;
    const struct sessions_config *config = &registry->host->config->sessions;
    int64_t now_ms = clock_ms();
    if (now_ms - session->used_ms >= (int64_t)session->idle_timeout_s * 1000 ||
        now_ms - session->opened_ms >= (int64_t)config->max_age_s * 1000)
        return SESSION_EXPIRED;
    if (registry->stopped && !session_can_move(session))
        return SESSION_LOST;
    return session_poll(session) ? SESSION_OPEN : SESSION_LOST;
}

void session_registry_expire(struct session_registry *registry)
{
    registry_end_each(registry, check_health, registry);
}

/* A worker that was frozen or cut off may hold a session that has been lost, or has moved. */
static bool is_still_listed(const struct session_registry *registry, struct session *session,
                            bool *listed, struct error *err)
{
    int64_t now_ms = clock_ms();
    *listed = !registry->db || now_ms - session->confirmed_ms < TRUST_DATABASE_MS;
    if (*listed)
        return true;
    if (!session_owners_is_open(registry->db, session->key, session->run,
                                registry->host->owner.worker, listed, err))
        return false;
    if (*listed)
        session->confirmed_ms = now_ms;
    return true;
}

bool session_registry_confirm(struct session_registry *registry, struct session **session,
                              struct error *err)
{
    bool listed = false;
    if (!is_still_listed(registry, *session, &listed, err))
        return false;
    enum session_state state = listed ? check_health(*session, registry) : SESSION_LOST;
    if (state != SESSION_OPEN) {
        session_registry_end(registry, *session, state);
        *session = NULL;
    }
    return true;
}

bool session_registry_share(struct session_registry *registry, struct session_key key,
                            struct session **session, struct error *err)
{
    *session = registry_add_sharer(registry, key);
    bool listed = false;
    bool ok = !*session || is_still_listed(registry, *session, &listed, err);
    if (*session && !listed) {
        session_registry_unshare(registry, *session);
        *session = NULL;
    }
    return ok;
}

/* The columns of session_owners_list_open. */
enum { COLUMN_TENANT, COLUMN_NAME, COLUMN_RUN };

/* The sessions that the database gives as this worker's. */
struct owned_sessions {
    struct db_rows *rows;
    int64_t asked_ms;
};

/* If it is not listed, other workers took this one for dead, and may have opened the name anew. */
static enum session_state check_listed(struct session *session, const void *context)
{
    const struct owned_sessions *owned = context;
    for (size_t row = 0; row < db_row_count(owned->rows); row++)
        if (db_cell_int(owned->rows, row, COLUMN_RUN) == session->run)
            return SESSION_OPEN;
    return session->used_ms < owned->asked_ms ? SESSION_LOST : SESSION_OPEN;
}

static bool has_session(struct session_registry *registry, struct session_key key)
{
    HOLD(&registry->mutex);
    return registry_find(registry, key);
}

bool session_registry_disown(struct session_registry *registry, struct session_key key, int64_t run,
                             struct error *err)
{
    return has_session(registry, key) ||
           session_owners_end(registry->db, key, run, registry->host->owner.worker, SESSION_LOST,
                              err);
}

bool session_registry_reconcile(struct session_registry *registry, struct error *err)
{
    const char *worker = registry->host->owner.worker;
    int64_t asked_ms = clock_ms();
    uint64_t paused = 0;
    if (!session_registry_publish_capacity(registry, err) ||
        !session_owners_prune(registry->db, worker, &paused, err))
        return false;
    registry->counts.paused = paused;
    AUTO_ROWS struct db_rows *rows = session_owners_list_open(registry->db, worker, err);
    if (!rows)
        return false;
    registry_end_each(registry, check_listed,
                      &(struct owned_sessions){.rows = rows, .asked_ms = asked_ms});
    for (size_t row = 0; row < db_row_count(rows); row++) {
        struct session_key key = {.tenant = db_cell(rows, row, COLUMN_TENANT).data,
                                  .name = db_cell(rows, row, COLUMN_NAME).data};
        if (!session_registry_disown(registry, key, db_cell_int(rows, row, COLUMN_RUN), err))
            return false;
    }
    return true;
}
