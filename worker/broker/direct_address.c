#include "broker/direct_address.h"

#include <string.h>

#include "common/crypto.h"

#define BASE64_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="

/* Tags of Erlang's external term format. */
enum { TERM = 131, PID = 103, NEW_PID = 88 };
enum { ATOM = 100, ATOM_UTF8 = 118, SMALL_ATOM = 115, SMALL_ATOM_UTF8 = 119 };
enum { PID_NUMBER_BYTES = 9, NEW_PID_NUMBER_BYTES = 12, SHORTEST_HEAD = 5 };

/* The broker writes a hash of its node's name in place of the name. */
static bool is_reply_node(const uint8_t *name, size_t len)
{
    static const char start[] = "reply@";
    size_t at = strlen(start);
    if (len <= at || memcmp(name, start, at) != 0)
        return false;
    while (at < len && name[at] >= '0' && name[at] <= '9')
        at++;
    return at == len;
}

/* A process id is its node's name, as an atom, and then three numbers. */
static bool is_process_id(const uint8_t *term, size_t len)
{
    if (len < SHORTEST_HEAD || term[0] != TERM || (term[1] != PID && term[1] != NEW_PID))
        return false;
    bool is_small = term[2] == SMALL_ATOM || term[2] == SMALL_ATOM_UTF8;
    if (!is_small && term[2] != ATOM && term[2] != ATOM_UTF8)
        return false;
    size_t name_at = is_small ? 4 : 5;
    size_t name_len = is_small ? term[3] : (size_t)term[3] << 8 | term[4];
    size_t number_bytes = term[1] == PID ? PID_NUMBER_BYTES : NEW_PID_NUMBER_BYTES;
    return len == name_at + name_len + number_bytes && is_reply_node(term + name_at, name_len);
}

bool direct_address_is_well_formed(const char *address)
{
    if (!starts_with(address, DIRECT_ADDRESS_PREFIX "."))
        return false;
    const char *pid = address + strlen(DIRECT_ADDRESS_PREFIX ".");
    const char *key = strchr(pid, '.');
    if (!key || !key[1] || key[1 + strspn(key + 1, BASE64_CHARACTERS)])
        return false;
    /* Our decoder forgives white space and missing padding, and the broker's does not. */
    size_t pid_len = (size_t)(key - pid);
    if (strspn(pid, BASE64_CHARACTERS) != pid_len || pid_len % 4 != 0)
        return false;
    AUTO_BUF struct buf term = {.max = strlen(address)};
    return base64_decode(&term, (struct span){pid, pid_len}) &&
           is_process_id((const uint8_t *)term.data, term.len);
}
