/* Who may call the gateway, and as which tenant. */
#pragma once

#include <sys/socket.h>

#include "config/gateway.h"

struct doorman;

/* Borrows the settings. `default_key` may be NULL. Fails if a setting is wrong, or if nobody at
 * all would be let in. No message shows a key. */
MUST_CHECK struct doorman *doorman_create(const struct gateway_config *config,
                                          const char *default_key, struct error *err);
void doorman_free(struct doorman *doorman);

/* NULL for a wrong key. The time taken does not depend on how near it is to a right one. */
const char *doorman_tenant_of_key(const struct doorman *doorman, struct span key);
/* Whether the address is among gateway.keyless_addresses. */
bool doorman_knows_address(const struct doorman *doorman, const struct sockaddr *address);
