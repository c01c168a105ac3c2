#include "gateway/api/e2b/identity.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <string.h>

void e2b_id_generate(char id[E2B_ID_LEN + 1])
{
    text_format(id, E2B_ID_LEN + 1, "%016" PRIx64 "%016" PRIx64, random_u64(), random_u64());
}

void e2b_name_of_id(const char *id, char name[E2B_NAME_SIZE])
{
    char hash[SHA256_HEX_SIZE];
    sha256_hex(span_of(id), hash);
    text_format(name, E2B_NAME_SIZE, E2B_NAME_PREFIX "%.32s", hash);
}

static void sign(const struct known_key *key, const char *text, uint8_t signature[SHA256_SIZE])
{
    const char *secret = key ? key->digest : "no key";
    HMAC(EVP_sha256(), secret, (int)strlen(secret), (const uint8_t *)text, strlen(text), signature,
         NULL);
}

/* Seals or unseals. No name has the form of an id, so no pad is a token. */
static void apply_pad(const struct known_key *key, const char *name, const char *from, char *to)
{
    uint8_t pad[SHA256_SIZE];
    sign(key, name, pad);
    for (size_t i = 0; i < E2B_ID_LEN; i++)
        to[i] = (char)(from[i] ^ pad[i]);
}

struct e2b_identity e2b_identity_of_id(const char *id, const struct known_key *key)
{
    struct e2b_identity identity = {0};
    text_format(identity.id, sizeof identity.id, "%s", id);
    e2b_name_of_id(identity.id, identity.name);
    apply_pad(key, identity.name, identity.id, identity.sealed_id);
    uint8_t token[SHA256_SIZE];
    sign(key, identity.id, token);
    sha256_to_hex(token, identity.token);
    return identity;
}

bool e2b_identity_unseal(const char *name, struct span sealed_id, const struct known_key *key,
                         struct e2b_identity *identity)
{
    if (sealed_id.len != E2B_ID_LEN)
        return false;
    char id[E2B_ID_LEN + 1] = "";
    apply_pad(key, name, sealed_id.data, id);
    *identity = e2b_identity_of_id(id, key);
    return strcmp(identity->name, name) == 0;
}

bool e2b_identity_has_token(const struct e2b_identity *identity, const char *token)
{
    return token && strlen(token) == SHA256_HEX_SIZE - 1 &&
           CRYPTO_memcmp(token, identity->token, SHA256_HEX_SIZE - 1) == 0;
}
