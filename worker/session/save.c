#include "session/save.h"

#include <stdatomic.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "session/charges.h"
#include "session/notices.h"
#include "session/processes.h"
#include "session/registry_state.h"

enum { SAVE_TIMEOUT_MS = 120000, CHARGE_RETRY_MS = 20 };

struct saving {
    struct session_registry *registry;
    struct session *session;
    enum save_purpose purpose;
    uint64_t changes;
    int64_t began_ms;
    uint32_t memory_mb;
    bool is_uncharged;
};

/* A pause frees more than it takes, so one at a time goes ahead though the budget has no room. */
static bool charge(struct saving *saving, struct error *err)
{
    struct session_registry *registry = saving->registry;
    struct session *session = saving->session;
    for (;;) {
        enum room room = session_charges_raise_to_save(registry, session, &saving->memory_mb, err);
        if (room == ROOM_FREE)
            return true;
        if (saving->purpose == PURPOSE_BACKGROUND && room == ROOM_NONE) {
            err->code = ERR_UNAVAILABLE;
            return false;
        }
        if (saving->purpose == PURPOSE_BACKGROUND)
            break;
        saving->is_uncharged = !atomic_exchange(&registry->has_uncharged_save, true);
        if (saving->is_uncharged)
            return true;
        if (fd_wait_readable(session->ending, CHARGE_RETRY_MS) ||
            clock_ms() > saving->began_ms + SAVE_TIMEOUT_MS)
            break;
    }
    return error_set(err, ERR_CONFLICT, "other steps have the memory for now");
}

static bool take(const struct saving *saving, struct checkpoint_report *report, struct error *err)
{
    struct session_registry *registry = saving->registry;
    struct session *session = saving->session;
    enum save_purpose purpose = saving->purpose;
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
        .changes = saving->changes,
        .memory_mb = saving->memory_mb,
        .cancel_fd = session->ending,
        .deadline_ms = clock_ms() + SAVE_TIMEOUT_MS,
        .yields = purpose == PURPOSE_BACKGROUND,
        .may_lose_variables = purpose == PURPOSE_FORCED_PAUSE,
        .notes = buf_span(&notes),
    };
    return checkpoint_take(session, &request, report, err);
}

static bool charge_and_take(struct saving *saving, struct checkpoint_report *report,
                            struct error *err)
{
    bool ok = charge(saving, err) && take(saving, report, err);
    if (saving->is_uncharged)
        saving->registry->has_uncharged_save = false;
    saving->is_uncharged = false;
    return ok;
}

/* Most saves need little, and would have to wait for room if each were charged the limit. */
static bool take_with_least_memory(struct saving *saving, struct checkpoint_report *report,
                                   struct error *err)
{
    if (charge_and_take(saving, report, err))
        return true;
    if (err->code != ERR_NO_MEMORY || saving->memory_mb == session_limit_mb(saving->session))
        return false;
    saving->session->saves_at_limit = true;
    return charge_and_take(saving, report, err);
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
                         uint64_t changes, int64_t began_ms, const struct checkpoint_report *report)
{
    bool is_whole = !report->lost_variables && json_count(buf_span(&report->not_kept)) == 0;
    HOLD(&registry->mutex);
    session->saves = save_history_after(changes, began_ms, clock_ms(), true, is_whole);
    session->stored_changes = changes;
}

bool session_save(struct session_registry *registry, struct session *session,
                  enum save_purpose purpose, uint64_t changes, struct checkpoint_report *report,
                  struct error *err)
{
    int64_t began_ms = clock_ms();
    struct saving saving = {.registry = registry,
                            .session = session,
                            .purpose = purpose,
                            .changes = changes,
                            .began_ms = began_ms};
    if (take_with_least_memory(&saving, report, err)) {
        note_success(registry, session, changes, began_ms, report);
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
