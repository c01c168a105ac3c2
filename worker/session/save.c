#include "session/save.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "session/charges.h"
#include "session/notices.h"
#include "session/processes.h"
#include "session/registry_state.h"

enum { SAVE_TIMEOUT_MS = 120000 };

/* A pause frees more than it takes, so it goes ahead even if the budget has no room for it. */
static bool charge(struct session_registry *registry, struct session *session,
                   enum save_purpose purpose, struct error *err)
{
    enum room room = session_charges_raise_to_save(registry, session, err);
    if (room == ROOM_FREE || purpose != PURPOSE_BACKGROUND)
        return true;
    if (room == ROOM_SOON)
        return error_set(err, ERR_CONFLICT, "other steps have the memory for now");
    err->code = ERR_UNAVAILABLE;
    return false;
}

static bool take(struct session_registry *registry, struct session *session,
                 enum save_purpose purpose, struct checkpoint_report *report, struct error *err)
{
    uint32_t processes = 0;
    if (!session_count_processes(session, &processes, err))
        return false;
    bool has_unread = false;
    if (purpose == PURPOSE_WHOLE_PAUSE && !session_has_unread_processes(session, &has_unread, err))
        return false;
    if ((processes || has_unread) && purpose == PURPOSE_WHOLE_PAUSE)
        return error_set(err, ERR_CONFLICT, "it has processes that run, or that were not read");
    AUTO_BUF struct buf notes = {0};
    session_notices_encode(registry, session, processes, &notes);
    struct checkpoint_request request = {
        .config = registry->host->config,
        .db = registry->db,
        .blobs = registry->blobs,
        .worker = registry->host->owner.worker,
        .cancel_fd = session->ending,
        .deadline_ms = clock_ms() + SAVE_TIMEOUT_MS,
        .yields = purpose == PURPOSE_BACKGROUND,
        .may_lose_variables = purpose == PURPOSE_FORCED_PAUSE,
        .notes = buf_span(&notes),
    };
    return checkpoint_take(session, &request, report, err);
}

static void note_failure(struct session_registry *registry, struct session *session,
                         uint64_t changes, int64_t began_ms, const struct error *err)
{
    HOLD(&registry->mutex);
    int64_t now_ms = clock_ms();
    if (err->code == ERR_CONFLICT)
        session->saves.retry_ms = now_ms + MAX(SAVE_RETRY_MS, now_ms - began_ms);
    else if (err->code == ERR_UNAVAILABLE)
        session->saves.retry_ms = now_ms + SAVE_RETRY_AFTER_OUTAGE_MS;
    else
        session->saves = save_history_after(changes, began_ms, now_ms, false, false);
}

static void note_success(struct session_registry *registry, struct session *session,
                         int64_t began_ms, const struct checkpoint_report *report)
{
    bool is_whole = !report->lost_variables && json_count(buf_span(&report->not_kept)) == 0;
    HOLD(&registry->mutex);
    session->saves = save_history_after(report->changes, began_ms, clock_ms(), true, is_whole);
    session->stored_changes = report->changes;
}

bool session_save(struct session_registry *registry, struct session *session,
                  enum save_purpose purpose, struct checkpoint_report *report, struct error *err)
{
    uint64_t changes = session->changes;
    int64_t began_ms = clock_ms();
    if (charge(registry, session, purpose, err) && take(registry, session, purpose, report, err)) {
        note_success(registry, session, began_ms, report);
        session_notices_set_skipped(registry, session, NULL);
        registry->counts.checkpoints++;
        return true;
    }
    note_failure(registry, session, changes, began_ms, err);
    if (err->code == ERR_CONFLICT)
        return false;
    log_debug("no checkpoint of the session \"%s\": %s", session->key.name, err->message);
    registry->counts.checkpoints_skipped++;
    return false;
}
