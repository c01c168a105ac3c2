#include "session/file_steps.h"

#include "session/registry_state.h"

bool op_may_use_files(enum op op)
{
    return !op_is_process_step(op) || op == OP_PROCESS_START;
}

/* Whoever else has acquired it may be saving its files, or about to run the source in them. */
static bool may_change_files(const struct session *session, enum op op)
{
    if (!session->busy || session->running_turn == TURN_RUNNING)
        return true;
    return session->running_turn == TURN_RUNNING_ENFORCED && !op_brings_files(op);
}

bool session_files_admit(struct session_registry *registry, struct session *session, enum op op,
                         const void *step)
{
    if (!op_may_use_files(op))
        return true;
    HOLD(&registry->mutex);
    if (session->changing_files)
        return false;
    if (!op_changes_files(op))
        return true;
    if (!may_change_files(session, op))
        return false;
    session->changing_files = step;
    return true;
}

enum room session_files_charge(struct session_registry *registry, struct session *session,
                               struct error *why)
{
    enum room room = session_registry_charge_limit(registry, session, why);
    HOLD(&registry->mutex);
    /* Or init would stop its processes for what the step adds. */
    if (room == ROOM_FREE && !session->busy)
        session_allow_memory(session, session_limit_mb(session));
    return room;
}

void session_files_leave(struct session_registry *registry, struct session *session,
                         const void *step)
{
    HOLD(&registry->mutex);
    if (session->changing_files != step)
        return;
    session->changing_files = NULL;
    session->has_unsettled_files = true;
    if (!session->busy)
        session_charges_settle(registry, session);
}
