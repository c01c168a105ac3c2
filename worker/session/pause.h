/* Pauses sessions: on request, for a drain, or to make room. A paused session is only a checkpoint
 * and a row, and is no longer in the registry. */
#pragma once

#include "session/checkpoint.h"
#include "session/pause_decisions.h"
#include "session/registry.h"

/* Stores one that is acquired, once nobody shares it, so that session_registry_end can pause it.
 * Fails as checkpoint_take does. The session then goes on, unless its container has died. */
MUST_CHECK bool session_prepare_pause(struct session_registry *registry, struct session *session,
                                      struct checkpoint_report *report, struct error *err);
/* Pauses one that is acquired, with as much as can be kept. If nothing can, it is released. */
void session_pause_for_drain(struct session_registry *registry, struct session *session);

/* For a need that has no room: pauses a session, and returns ROOM_FREE, after which the caller must
 * look for room again. Otherwise as pause_choose. `asking` may be NULL. */
enum room session_pause_for_room(struct session_registry *registry, const struct room_need *need,
                                 const struct session *asking);
