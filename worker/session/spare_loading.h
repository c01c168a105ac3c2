/* Gives a spare that has started what a fork will need before its files. */
#pragma once

#include "session/spares.h"

/* Leaves out what cannot be loaded ahead for such a session. It borrows from `needs`. */
struct session_needs spare_usable_needs(const struct session *session, struct session_needs needs);

/* Blocks. It gives up once `cancel_fd` is readable. */
MUST_CHECK bool spare_load(struct session *spare, struct session_needs needs,
                           struct package_cache *cache, const struct config *config, int cancel_fd,
                           struct error *err);
