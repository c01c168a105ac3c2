/* The thread that looks after sessions that work or grow between steps. It is not the janitor's
 * work, since a sweep can take seconds, and a local command has no janitor. */
#pragma once

#include "session/registry.h"

struct session_watcher;

/* Borrows the registry. */
struct session_watcher *session_watcher_start(struct session_registry *registry);
/* Accepts NULL. */
void session_watcher_stop(struct session_watcher *watcher);
