#include "session/pause.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "session/charges.h"
#include "session/registry_state.h"
#include "session/save.h"

/* How long a session that could not be paused is left alone. Its work may end meanwhile. */
enum { PASS_OVER_MS = 2000 };
enum { DRAIN_TRIES = 5, LONG_STEP_MS = 5000 };

static bool save_alone(struct session_registry *registry, struct session *session,
                       enum save_purpose purpose, struct checkpoint_report *report,
                       struct error *err)
{
    registry_stop_sharing(registry, session);
    wakeup_clear(session->ending);
    session_refresh_usage(session);
    return session_save(registry, session, purpose, session->changes, report, err);
}

bool session_prepare_pause(struct session_registry *registry, struct session *session,
                           struct checkpoint_report *report, struct error *err)
{
    if (!save_alone(registry, session, PURPOSE_PAUSE, report, err))
        return false;
    registry->counts.asked_pauses++;
    return true;
}

/* An earlier checkpoint with the last step in it is better than a new one with no variables. */
static bool save_for_drain(struct session_registry *registry, struct session *session,
                           struct error *err)
{
    AUTO_CHECKPOINT_REPORT struct checkpoint_report report = {0};
    AUTO_CHECKPOINT_REPORT struct checkpoint_report forced = {0};
    if (save_alone(registry, session, PURPOSE_PAUSE, &report, err) ||
        session->stored_changes == session->changes)
        return true;
    return (err->code == ERR_NO_MEMORY || err->code == ERR_TOO_LARGE) &&
           save_alone(registry, session, PURPOSE_FORCED_PAUSE, &forced, err);
}

void session_pause_for_drain(struct session_registry *registry, struct session *session)
{
    struct error err = {0};
    if (save_for_drain(registry, session, &err)) {
        registry->counts.drain_pauses++;
        session_registry_end(registry, session, SESSION_PAUSED);
        return;
    }
    /* The database or the store may be back before the drain's time is up. */
    session->drain_tries++;
    bool may_pass = err.code == ERR_UNAVAILABLE ||
                    (err.code == ERR_CONFLICT && session->drain_tries < DRAIN_TRIES);
    if (!may_pass) {
        log_warn(
            "the session \"%s\" of the tenant %s cannot be moved, and ends with this worker: %s",
            session->key.name, session->key.tenant, err.message);
        session->cannot_move = true;
    }
    registry_put_back(registry, session);
}

/* A session that is paused already has nowhere else to go, so it waits even for a long step. */
static enum stay find_stay(const struct session *session, const struct room_need *need,
                           int64_t now_ms)
{
    bool would_lose = session->saves.changes == session->changes && !session->saves.is_whole;
    bool is_in_step = session->busy || session->sharers > session->is_being_saved;
    if (session_has_secrets(session) || now_ms < session->passed_over_until_ms)
        return STAY_ALWAYS;
    if (!session->complete)
        return STAY_BRIEFLY;
    if (would_lose || (is_in_step && !need->wakes && now_ms - session->acquired_ms > LONG_STEP_MS))
        return STAY_ALWAYS;
    return is_in_step || now_ms < session->stays_until_ms ? STAY_BRIEFLY : STAY_NONE;
}

static enum room acquire_coldest(struct session_registry *registry, const struct room_need *need,
                                 const struct session *asking, struct session **coldest)
{
    HOLD(&registry->mutex);
    AUTO_FREE struct resident *residents = must_alloc((registry->count + 1) * sizeof *residents);
    size_t count = 0;
    int64_t now_ms = clock_ms();
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link)
        if (session != asking)
            residents[count++] = (struct resident){
                .tenant = session->key.tenant,
                .idle_mb = session->idle_mb,
                .limit_mb = session_limit_mb(session),
                .used_ms = session->used_ms,
                .stay = find_stay(session, need, now_ms),
            };
    size_t chosen = 0;
    enum room room = pause_choose(session_charges_load(registry, need->tenant, asking), need,
                                  residents, count, &chosen);
    if (room != ROOM_FREE)
        return room;
    TAILQ_FOREACH (session, &registry->sessions, link)
        if (session != asking && chosen-- == 0)
            break;
    session->busy = true;
    session->acquired_ms = now_ms;
    *coldest = session;
    return ROOM_FREE;
}

static bool pause_if_whole(struct session_registry *registry, struct session *session)
{
    AUTO_CHECKPOINT_REPORT struct checkpoint_report report = {0};
    struct error err = {0};
    if (save_alone(registry, session, PURPOSE_WHOLE_PAUSE, &report, &err) &&
        session->saves.is_whole && report.inner_work == 0) {
        registry->counts.room_pauses++;
        session_registry_end(registry, session, SESSION_PAUSED);
        return true;
    }
    session->passed_over_until_ms = clock_ms() + PASS_OVER_MS;
    registry_put_back(registry, session);
    return false;
}

enum room session_pause_for_room(struct session_registry *registry, const struct room_need *need,
                                 const struct session *asking)
{
    if (!registry->blobs)
        return ROOM_NONE;
    for (size_t tries = session_registry_count(registry) + 1; tries > 0; tries--) {
        struct session *session = NULL;
        enum room room = acquire_coldest(registry, need, asking, &session);
        if (room != ROOM_FREE || pause_if_whole(registry, session))
            return room;
    }
    return ROOM_NONE;
}
