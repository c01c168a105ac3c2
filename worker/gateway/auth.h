/* Decides who may call the gateway, and as which tenant. */
#pragma once

#include <sys/socket.h>

#include "common/crypto.h"
#include "config/gateway.h"

struct auth;

struct known_key {
    const char *name; /* Of its row in gateway.keys, or one that no row can have. */
    const char *tenant;
    char digest[SHA256_HEX_SIZE];
    char mark[SHA256_HEX_SIZE]; /* Stands for it in the database, and does not give the digest. */
    bool reads_audit, is_read_only;
};

/* The default tenant's keys from the environment. Each may be NULL. */
struct default_keys {
    const char *api, *audit;
};

/* Borrows the settings. Fails if a setting is wrong, or if nobody at
 * all would be let in. No message shows a key. */
MUST_CHECK struct auth *auth_create(const struct gateway_config *config,
                                    struct default_keys defaults, struct error *err);
void auth_free(struct auth *auth);

/* NULL for a wrong key. The time taken does not depend on how near it is to a right one. */
const struct known_key *auth_find_key(const struct auth *auth, struct span key);
/* Never one that is read-only. */
const struct known_key *auth_find_key_by_mark(const struct auth *auth, const char *mark);
/* Whether the address is among gateway.keyless_addresses. */
bool auth_is_keyless_address(const struct auth *auth, const struct sockaddr *address);
