/* A slot replays one run, or all the steps of one session, with one job in flight at a time.
 *
 * A fork whose checkpoint is gone needs its ancestors. The slot runs each as far as its checkpoint
 * went, pauses it, and opens the next from that pause's checkpoint. So it stores no snapshot, and
 * closing the sessions deletes all that it has stored. */
#pragma once

#include "replay/slot_state.h"

/* Each reports what it skips, and leaves the slot free if there is nothing more to send. */
MUST_CHECK bool replay_slot_start(struct replay *replay, struct replay_slot *slot,
                                  const struct record *record, struct error *err);
MUST_CHECK bool replay_slot_take_result(struct replay *replay, struct replay_slot *slot,
                                        const struct result_view *result, struct error *err);
/* For TASK_WAIT, once it is due. */
MUST_CHECK bool replay_slot_resume(struct replay *replay, struct replay_slot *slot,
                                   struct error *err);

/* Stops waiting for its run. The slot stays busy only with jobs that close its sessions. */
void replay_slot_abandon(struct replay *replay, struct replay_slot *slot);
void replay_slot_free(struct replay_slot *slot);
