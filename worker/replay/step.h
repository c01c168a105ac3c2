/* Repeats one recorded run, a plain job or a session's step, and reports how that came out. */
#pragma once

#include "replay/slot_state.h"

/* Sends or skips the run. A step may first need a wait or a pause: slot->next_step then stays, and
 * this is to be called again afterwards. */
MUST_CHECK bool repeat_begin(struct replay *replay, struct replay_slot *slot,
                             const struct record *record, struct error *err);
/* `record` is slot->original, read anew. A read may have to be begun again. */
MUST_CHECK bool repeat_end(struct replay *replay, struct replay_slot *slot,
                           const struct record *record, const struct result_view *result,
                           struct error *err);
