#include "common/crypto.h"

#include <ctype.h>
#include <endian.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* These calls fail only when memory runs out or the installation is broken. */
static void require(bool worked)
{
    if (!worked)
        abort();
}

struct sha256 *sha256_begin(void)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    require(context && EVP_DigestInit_ex(context, EVP_sha256(), NULL));
    return (struct sha256 *)context;
}

void sha256_add(struct sha256 *hash, const void *bytes, size_t len)
{
    require(EVP_DigestUpdate((EVP_MD_CTX *)hash, bytes, len));
}

void sha256_add_piece(struct sha256 *hash, struct span bytes)
{
    uint64_t len = htole64(bytes.len);
    sha256_add(hash, &len, sizeof len);
    sha256_add(hash, bytes.data, bytes.len);
}

void sha256_end(struct sha256 *hash, uint8_t digest[SHA256_SIZE])
{
    require(EVP_DigestFinal_ex((EVP_MD_CTX *)hash, digest, NULL));
    EVP_MD_CTX_free((EVP_MD_CTX *)hash);
}

static char *put_hex(char *out, uint8_t byte)
{
    *out++ = "0123456789abcdef"[byte >> 4];
    *out++ = "0123456789abcdef"[byte & 15];
    *out = '\0';
    return out;
}

void sha256_to_hex(const uint8_t digest[SHA256_SIZE], char hex[SHA256_HEX_SIZE])
{
    for (size_t i = 0; i < SHA256_SIZE; i++)
        put_hex(hex + 2 * i, digest[i]);
}

void sha256_end_hex(struct sha256 *hash, char hex[SHA256_HEX_SIZE])
{
    uint8_t digest[SHA256_SIZE];
    sha256_end(hash, digest);
    sha256_to_hex(digest, hex);
}

void sha256_sum(struct span bytes, uint8_t digest[SHA256_SIZE])
{
    struct sha256 *hash = sha256_begin();
    sha256_add(hash, bytes.data, bytes.len);
    sha256_end(hash, digest);
}

void sha256_hex(struct span bytes, char hex[SHA256_HEX_SIZE])
{
    uint8_t digest[SHA256_SIZE];
    sha256_sum(bytes, digest);
    sha256_to_hex(digest, hex);
}

size_t base64_encoded_size(size_t len)
{
    return (len + 2) / 3 * 4;
}

void base64_add(struct buf *out, struct span bytes)
{
    size_t size = base64_encoded_size(bytes.len);
    char *space = buf_reserve(out, size);
    if (!space)
        return;
    EVP_EncodeBlock((unsigned char *)space, (const unsigned char *)bytes.data, (int)bytes.len);
    buf_commit(out, size);
}

/* libcrypto's decoders stop silently at some faults, so they get only the alphabet. */
static bool keep_digits(struct buf *digits, struct span text)
{
    char *kept = buf_reserve(digits, text.len);
    size_t count = 0;
    size_t padding = 0;
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (!padding && (isalnum(byte) || byte == '+' || byte == '/'))
            kept[count++] = (char)byte;
        else if (byte == '=')
            padding++;
        else if (!isspace(byte))
            return false;
    }
    buf_commit(digits, count);
    return padding <= 2 && digits->len % 4 != 1;
}

bool base64_decode(struct buf *out, struct span text)
{
    AUTO_BUF struct buf digits = {.max = text.len + 3};
    if (!keep_digits(&digits, text))
        return false;
    size_t len = digits.len * 3 / 4;
    while (digits.len % 4)
        buf_add_text(&digits, "A");
    AUTO_FREE unsigned char *bytes = must_alloc(digits.len);
    return EVP_DecodeBlock(bytes, (const unsigned char *)buf_text(&digits), (int)digits.len) >= 0 &&
           buf_add(out, bytes, len);
}

void uuid_generate(char out[UUID_SIZE])
{
    uint8_t bytes[16];
    require(getrandom(bytes, sizeof bytes, 0) == sizeof bytes);
    bytes[6] = (bytes[6] & 0x0F) | 0x40;
    bytes[8] = (bytes[8] & 0x3F) | 0x80;
    for (size_t i = 0; i < sizeof bytes; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *out++ = '-';
        out = put_hex(out, bytes[i]);
    }
}

uint64_t random_u64(void)
{
    uint64_t value = 0;
    require(getrandom(&value, sizeof value, 0) == sizeof value);
    return value;
}
