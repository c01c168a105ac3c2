/* The proxy behind an allow-list. It resolves, checks and connects, on a thread for each
 * connection, and remembers the hosts that it reached and refused. */
#pragma once

#include "common/buf.h"

struct gate;

/* Copies both lists. */
struct gate *gate_create(struct strings allowed_hosts, struct strings private_addresses);
/* From now on no new connection carries a byte, so the record is complete. */
void gate_close(struct gate *gate);
/* Closes it. Accepts NULL. Threads that are still resolving a name free it when they end. */
void gate_release(struct gate *gate);

/* Keeps these out of the record. Only the first call that has any counts. */
void gate_hide(struct gate *gate, struct strings secrets);

/* A socket on which it serves one client until either side closes, or -1 if it has too many. */
int gate_connect(struct gate *gate);

/* Adds "reached", "refused" and "unreachable" to an open JSON object, and starts them anew. */
void gate_take_record(struct gate *gate, struct buf *out);
