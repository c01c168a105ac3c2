#include "gateway/access.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"
#include "job/job.h"

enum { ADDRESS_BITS = 128, IPV4_BITS = 32 };

struct key {
    char digest[SHA256_HEX_SIZE];
    const char *tenant;
};

/* IPv4 addresses are kept in their IPv6 form, which is how a dual-stack socket reports them. */
struct network {
    struct in6_addr address;
    size_t bits;
};

struct access {
    struct key *keys;
    struct network *networks;
    size_t key_count, network_count;
};

static bool check_tenant(const char *tenant, struct error *err)
{
    return (*tenant && strlen(tenant) <= MAX_ID_BYTES && utf8_is_text(span_of(tenant))) ||
           error_set(err, ERR_INVALID, "a tenant's name must be 1 to %d bytes of UTF-8",
                     MAX_ID_BYTES);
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

static bool add_key(struct access *access, const struct api_key *row, struct error *err)
{
    struct key *key = &access->keys[access->key_count];
    if (!row->tenant || !row->key == !row->sha256)
        return error_set(err, ERR_INVALID, "needs `tenant`, and either `key` or `sha256`");
    if (!check_tenant(row->tenant, err) || !(row->key ? digest_key(row->key, key->digest, err)
                                                      : read_digest(row->sha256, key->digest, err)))
        return false;
    for (const struct key *other = access->keys; other < key; other++)
        if (strcmp(other->digest, key->digest) == 0 && strcmp(other->tenant, row->tenant) != 0)
            return error_set(err, ERR_INVALID,
                             "the tenant \"%s\" has the same key; give each tenant its own",
                             other->tenant);
    key->tenant = row->tenant;
    access->key_count++;
    return true;
}

static struct in6_addr map_ipv4(struct in_addr address)
{
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&mapped.s6_addr[12], &address, sizeof address);
    return mapped;
}

static bool parse_network(const char *text, struct network *network)
{
    char host[INET6_ADDRSTRLEN];
    const char *slash = strchrnul(text, '/');
    if (!text_format(host, sizeof host, "%.*s", (int)(slash - text), text))
        return false;
    struct in_addr ipv4;
    size_t most = ADDRESS_BITS;
    if (inet_pton(AF_INET, host, &ipv4) == 1) {
        network->address = map_ipv4(ipv4);
        most = IPV4_BITS;
    } else if (inet_pton(AF_INET6, host, &network->address) != 1) {
        return false;
    }
    char *end = NULL;
    size_t bits = *slash ? strtoul(slash + 1, &end, 10) : most;
    network->bits = ADDRESS_BITS - most + bits;
    return !*slash || (isdigit((unsigned char)slash[1]) && !*end && bits <= most);
}

static bool fill(struct access *access, const struct gateway_config *config,
                 const char *default_key, struct error *err)
{
    if (default_key && *default_key &&
        !add_key(access, &(struct api_key){.tenant = DEFAULT_TENANT, .key = default_key}, err))
        return error_wrap(err, "SANDQ_API_KEY");
    for (size_t i = 0; i < config->keys.count; i++) {
        const struct api_key *row = config->keys.items[i];
        if (!add_key(access, row, err))
            return error_wrap(err, "gateway.keys.%s", row->name);
    }
    for (size_t i = 0; i < config->keyless_addresses.count; i++) {
        const char *text = config->keyless_addresses.items[i];
        if (!parse_network(text, &access->networks[access->network_count++]))
            return error_set(err, ERR_INVALID,
                             "the keyless address \"%.64s\" is not an IP address or a network such "
                             "as 10.1.0.0/16",
                             text);
    }
    if (!check_tenant(config->keyless_tenant, err))
        return error_wrap(err, "gateway.keyless_tenant");
    return access->key_count || access->network_count || config->no_auth ||
           error_set(err, ERR_INVALID,
                     "no API key is set: set SANDQ_API_KEY or gateway.keys, or pass --no-auth to "
                     "let anyone who can connect run code");
}

struct access *access_create(const struct gateway_config *config, const char *default_key,
                             struct error *err)
{
    struct access *access = must_alloc(sizeof *access);
    access->keys = must_alloc((config->keys.count + 1) * sizeof *access->keys);
    access->networks = must_alloc((config->keyless_addresses.count + 1) * sizeof *access->networks);
    if (fill(access, config, default_key, err))
        return access;
    access_free(access);
    return NULL;
}

void access_free(struct access *access)
{
    if (!access)
        return;
    free(access->keys);
    free(access->networks);
    free(access);
}

const char *access_tenant_of_key(const struct access *access, struct span key)
{
    char digest[SHA256_HEX_SIZE];
    sha256_hex(key, digest);
    const char *tenant = NULL;
    for (size_t i = 0; i < access->key_count; i++)
        if (CRYPTO_memcmp(digest, access->keys[i].digest, sizeof digest) == 0)
            tenant = access->keys[i].tenant;
    /* The digest of an unset shell variable must not become a key. */
    return key.len ? tenant : NULL;
}

static bool network_holds(const struct network *network, const struct in6_addr *address)
{
    for (size_t bit = 0; bit < network->bits; bit++)
        if ((network->address.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

bool access_knows_address(const struct access *access, const struct sockaddr *address)
{
    if (address->sa_family != AF_INET && address->sa_family != AF_INET6)
        return false;
    struct in6_addr wide = address->sa_family == AF_INET
                               ? map_ipv4(((const struct sockaddr_in *)address)->sin_addr)
                               : ((const struct sockaddr_in6 *)address)->sin6_addr;
    for (size_t i = 0; i < access->network_count; i++)
        if (network_holds(&access->networks[i], &wide))
            return true;
    return false;
}
