/* Gives a spare that has started what a fork will need before its files. */
#pragma once

#include "session/spares.h"

/* Leaves out what cannot be loaded ahead for such a session. It borrows from `needs`. */
struct session_needs spare_usable_needs(const struct session *session, struct session_needs needs);

/* Both block, and give up once `cancel_fd` is readable. With an empty list they do nothing. */
MUST_CHECK bool spare_install(struct session *spare, struct strings packages,
                              struct package_cache *cache, uint32_t timeout_ms, int cancel_fd,
                              struct error *err);
MUST_CHECK bool spare_import(struct session *spare, struct session_needs needs, int cancel_fd,
                             struct error *err);
