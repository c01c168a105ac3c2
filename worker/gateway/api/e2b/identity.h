/* A sandbox's id and token, and the forms in which they may be stored.
 *
 * The id is random. The database has its hash, which is the sandbox's name, and the id sealed with
 * an API key's digest, which only gateways know. The token is made from the id and that digest. */
#pragma once

#include "db/e2b_sandboxes.h"
#include "gateway/auth.h"

enum { E2B_ID_LEN = 32, E2B_NAME_SIZE = sizeof E2B_NAME_PREFIX + 32 };

struct e2b_identity {
    char id[E2B_ID_LEN + 1], name[E2B_NAME_SIZE], token[SHA256_HEX_SIZE];
    char sealed_id[E2B_ID_LEN];
};

void e2b_id_generate(char id[E2B_ID_LEN + 1]);
void e2b_name_of_id(const char *id, char name[E2B_NAME_SIZE]);

/* In each, `key` is NULL for a caller that needs none. */
struct e2b_identity e2b_identity_of_id(const char *id, const struct known_key *key);
/* Fails if another key has sealed it. */
MUST_CHECK bool e2b_identity_unseal(const char *name, struct span sealed_id,
                                    const struct known_key *key, struct e2b_identity *identity);

/* The time taken does not depend on how near `token` is. It may be NULL. */
bool e2b_identity_has_token(const struct e2b_identity *identity, const char *token);
