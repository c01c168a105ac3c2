/* Ends or pauses the sandboxes whose time is up, and closes the sessions that none has any more.
 * Every gateway does so each second, and the database gives each piece of work to one of them. */
#pragma once

#include "common/buf.h"

struct gateway_services;
struct e2b_sweep;

/* Call it a few times a second. */
void e2b_sweep_tick(const struct gateway_services *services);
/* Has the next tick sweep. */
void e2b_sweep_soon(struct e2b_sweep *sweep);

/* For a step that makes a session or a snapshot. Removing leftovers counts on it. */
void e2b_put_deadline(struct buf *step);
