#include "gateway/auth.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/address.h"
#include "common/name_map.h"
#include "common/utf8.h"
#include "gateway/cors.h"
#include "job/job.h"

struct auth {
    struct name_map keys; /* Of struct known_key, by the digest. */
    struct name_map keys_by_mark;
    struct address_range *networks;
    size_t network_count;
    struct arena arena;
};

static bool check_tenant(const char *tenant, struct error *err)
{
    if (!*tenant || strlen(tenant) > MAX_ID_BYTES || !utf8_is_text(span_of(tenant)))
        return error_set(err, ERR_INVALID, "a tenant's name must be 1 to %d bytes of UTF-8",
                         MAX_ID_BYTES);
    return true;
}

static bool digest_key(const char *key, char digest[SHA256_HEX_SIZE], struct error *err)
{
    const char *at = key;
    while (isgraph((unsigned char)*at))
        at++;
    if (at == key || *at)
        return error_set(err, ERR_INVALID,
                         "a key must be printable ASCII with no spaces, such as the output of "
                         "`openssl rand -hex 32`");
    sha256_hex(span_of(key), digest);
    return true;
}

static bool read_digest(const char *hex, char digest[SHA256_HEX_SIZE], struct error *err)
{
    size_t len = strspn(hex, "0123456789abcdefABCDEF");
    if (len != SHA256_HEX_SIZE - 1 || hex[len])
        return error_set(err, ERR_INVALID, "`sha256` must be 64 hex digits");
    for (size_t i = 0; i < len; i++)
        digest[i] = (char)tolower((unsigned char)hex[i]);
    return true;
}

static bool digest_of_row(const struct api_key *row, char digest[SHA256_HEX_SIZE],
                          struct error *err)
{
    if (row->key)
        return digest_key(row->key, digest, err);
    return read_digest(row->sha256, digest, err);
}

static bool add_key(struct auth *auth, const struct api_key *row, struct error *err)
{
    struct known_key *key = arena_alloc(&auth->arena, sizeof *key);
    if (!row->tenant || !row->key == !row->sha256)
        return error_set(err, ERR_INVALID, "needs `tenant`, and either `key` or `sha256`");
    if (row->read_only && !row->audit)
        return error_set(err, ERR_INVALID,
                         "a `read_only` key can only read the audit, so it needs `audit = true`");
    if (!check_tenant(row->tenant, err) || !digest_of_row(row, key->digest, err))
        return false;
    const struct known_key *other = name_map_find(&auth->keys, key->digest);
    if (other && strcmp(other->tenant, row->tenant) != 0)
        return error_set(err, ERR_INVALID,
                         "the tenant \"%s\" has the same key; give each tenant its own",
                         other->tenant);
    if (other && (other->reads_audit != row->audit || other->is_read_only != row->read_only))
        return error_set(err, ERR_INVALID,
                         "the same key is also given with other rights; use another key");
    key->reads_audit = row->audit;
    key->is_read_only = row->read_only;
    key->name = row->name ?: "";
    key->tenant = row->tenant;
    sha256_hex(span_of(key->digest), key->mark);
    name_map_add(&auth->keys, key->digest, key, &auth->arena);
    if (!key->is_read_only)
        name_map_add(&auth->keys_by_mark, key->mark, key, &auth->arena);
    return true;
}

static bool add_keys(struct auth *auth, const struct gateway_config *config,
                     struct default_keys defaults, struct error *err)
{
    struct api_key api = {.tenant = DEFAULT_TENANT, .key = defaults.api};
    struct api_key audit = {
        .name = "$SANDQ_AUDIT_KEY", .tenant = DEFAULT_TENANT, .key = defaults.audit, .audit = true};
    if (is_set(api.key) && !add_key(auth, &api, err))
        return error_wrap(err, "SANDQ_API_KEY");
    if (is_set(audit.key) && !add_key(auth, &audit, err))
        return error_wrap(err, "SANDQ_AUDIT_KEY");
    for (size_t i = 0; i < config->keys.count; i++) {
        const struct api_key *row = config->keys.items[i];
        if (!add_key(auth, row, err))
            return error_wrap(err, "gateway.keys.%s", row->name);
    }
    return true;
}

static bool add_networks(struct auth *auth, const struct gateway_config *config, struct error *err)
{
    for (size_t i = 0; i < config->keyless_addresses.count; i++) {
        const char *text = config->keyless_addresses.items[i];
        if (!address_range_parse(text, &auth->networks[auth->network_count++]))
            return error_set(err, ERR_INVALID,
                             "the keyless address \"%.64s\" is not an IP address or a network such "
                             "as 10.1.0.0/16",
                             text);
    }
    if (!check_tenant(config->keyless_tenant, err))
        return error_wrap(err, "gateway.keyless_tenant");
    return true;
}

static bool check_someone_may_call(const struct auth *auth, const struct gateway_config *config,
                                   struct error *err)
{
    if (auth->keys.count || auth->network_count || config->no_auth)
        return true;
    return error_set(err, ERR_INVALID,
                     "no API key is set: set SANDQ_API_KEY or gateway.keys, or pass --no-auth to "
                     "let anyone who can connect run code");
}

struct auth *auth_create(const struct gateway_config *config, struct default_keys defaults,
                         struct error *err)
{
    struct auth *auth = must_alloc(sizeof *auth);
    auth->networks = must_alloc((config->keyless_addresses.count + 1) * sizeof *auth->networks);
    if (add_keys(auth, config, defaults, err) && add_networks(auth, config, err) &&
        cors_check_settings(config, err) && check_someone_may_call(auth, config, err))
        return auth;
    auth_free(auth);
    return NULL;
}

void auth_free(struct auth *auth)
{
    if (!auth)
        return;
    arena_free(&auth->arena);
    free(auth->networks);
    free(auth);
}

const struct known_key *auth_find_key(const struct auth *auth, struct span key)
{
    /* The digest of an unset shell variable must not become a key. */
    if (key.len == 0)
        return NULL;
    /* Only digests are compared, and a key that is nearly right has no similar digest. */
    char digest[SHA256_HEX_SIZE];
    sha256_hex(key, digest);
    return name_map_find(&auth->keys, digest);
}

const struct known_key *auth_find_key_by_mark(const struct auth *auth, const char *mark)
{
    return name_map_find(&auth->keys_by_mark, mark);
}

bool auth_is_keyless_address(const struct auth *auth, const struct sockaddr *address)
{
    struct in6_addr wide;
    if (!address_of_socket(address, &wide))
        return false;
    for (size_t i = 0; i < auth->network_count; i++)
        if (address_range_holds(&auth->networks[i], &wide))
            return true;
    return false;
}
