/* The threads that take checkpoints of quiet sessions, and that pause each session once the worker
 * is leaving. */
#pragma once

#include "session/registry.h"

struct session_saver;

/* Borrows the registry, which must keep checkpoints. */
struct session_saver *session_saver_start(struct session_registry *registry);
/* Gives up the checkpoints that are under way. Accepts NULL. */
void session_saver_stop(struct session_saver *saver);
