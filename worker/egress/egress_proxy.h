/* The HTTP proxy through which a job with an allow-list reaches the network. It resolves, checks
 * and connects, on a thread for each connection, and remembers the hosts that it reached and
 * refused. */
#pragma once

#include "common/buf.h"

struct egress_proxy;

/* Copies both lists. */
struct egress_proxy *egress_proxy_create(struct strings allowed_hosts,
                                         struct strings private_addresses);
/* From now on no new connection carries a byte, so the record is complete. */
void egress_proxy_close(struct egress_proxy *proxy);
/* Closes it. Accepts NULL. Threads that are still resolving a name free it when they end. */
void egress_proxy_release(struct egress_proxy *proxy);

/* Keeps these out of the record. Only the first call that has any counts. */
void egress_proxy_mask_secrets(struct egress_proxy *proxy, struct strings secrets);

/* A socket on which it serves one client until either side closes, or -1 if it has too many. */
int egress_proxy_connect(struct egress_proxy *proxy);

/* The most that either of these adds. */
#define EGRESS_HOSTS_BYTES (64 * KIB)
/* Adds "reached", "refused" and "unreachable" to an open JSON object, and starts them anew. */
void egress_proxy_take_hosts(struct egress_proxy *proxy, struct buf *out);
/* The same, with only the hosts that neither call has given yet. The other will give them too. */
void egress_proxy_take_new_hosts(struct egress_proxy *proxy, struct buf *out);
bool egress_proxy_has_new_hosts(struct egress_proxy *proxy);
/* Makes all that it has count as new again. */
void egress_proxy_renew_hosts(struct egress_proxy *proxy);
