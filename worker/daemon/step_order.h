/* Keeps the steps of one session in the order in which they came, where a later one could well
 * depend on an earlier. Side steps take no slot, so otherwise they and their neighbours would
 * race. It changes no item, takes no lock and reads no clock. */
#pragma once

#include "daemon/occupancy.h"

/* For an item that is queued. It waits for no step that is itself waiting, or is at another
 * worker, since that one may need a later step to come first. */
bool step_order_must_wait(const struct inbox_state *state, const struct inbox_item *item);
