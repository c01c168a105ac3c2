/* Serves the requests for packages that a session's programs make, during turns and between them.
 * Each gets a short-lived thread, which holds neither the session nor a slot. Safe from any thread.
 */
#pragma once

#include "deps/package_cache.h"
#include "session/session.h"

/* For a session that has its container, before any of its code runs. Borrows all three. */
struct session_installs *session_installs_start(struct session *session,
                                                struct package_cache *cache,
                                                const struct config *config);
/* Call it before the container goes. An installer that has begun runs on. Accepts NULL. */
void session_installs_free(struct session_installs *installs);

/* What the turn that is running changes about the rules. */
struct turn_installs {
    bool is_running;
    bool forbids;       /* It has "auto_dependencies": false. */
    bool index_is_down; /* So it has just found, and its imports need not wait to find it again. */
};
void session_installs_set_turn(struct session_installs *installs, struct turn_installs turn);

/* For a replay: the exact versions that its original had at that run. Requests
 * for those packages then get these versions. It copies them. */
void session_installs_pin(struct session_installs *installs, struct strings exact, int64_t run);
/* That run, or 0. */
int64_t session_installs_pinned_until(struct session_installs *installs);

/* What has happened since it was last taken. Free `failures`. */
struct install_report {
    bool has_installed;
    struct buf failures; /* Messages, each ended by a NUL. */
};
/* While a turn runs it is empty, since the turn's own result is to have it. */
struct install_report session_installs_take_report(struct session_installs *installs);
