/* This is SipHash-1-3, with its 128-bit output and a key of zeros. */
#include "guest/digest.h"

#include <string.h>

struct sip {
    uint64_t a, b, c, d;
};

static inline uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

__attribute__((always_inline)) static inline struct sip mix(struct sip s)
{
    s.a += s.b;
    s.c += s.d;
    s.b = rotate(s.b, 13) ^ s.a;
    s.d = rotate(s.d, 16) ^ s.c;
    s.a = rotate(s.a, 32) + s.d;
    s.c += s.b;
    s.b = rotate(s.b, 17) ^ s.c;
    s.d = rotate(s.d, 21) ^ s.a;
    s.c = rotate(s.c, 32);
    return s;
}

__attribute__((always_inline)) static inline struct sip absorb(struct sip s, uint64_t word)
{
    s.d ^= word;
    s = mix(s);
    s.a ^= word;
    return s;
}

struct digest digest_of(struct span bytes)
{
    struct sip s = {.a = 0x736f6d6570736575,
                    .b = 0x646f72616e646f6d ^ 0xee,
                    .c = 0x6c7967656e657261,
                    .d = 0x7465646279746573};
    size_t at = 0;
    for (; bytes.len - at >= sizeof(uint64_t); at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, bytes.data + at, sizeof word);
        s = absorb(s, word);
    }
    uint64_t last = (uint64_t)bytes.len << 56;
    for (int shift = 0; at < bytes.len; at++, shift += 8)
        last |= (uint64_t)(uint8_t)bytes.data[at] << shift;
    s = absorb(s, last);

    struct digest digest;
    s.c ^= 0xee;
    for (size_t i = 0; i < ARRAY_LEN(digest.words); i++) {
        s = mix(mix(mix(s)));
        digest.words[i] = s.a ^ s.b ^ s.c ^ s.d;
        s.b ^= 0xdd;
    }
    return digest;
}

int digest_compare(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct digest));
}
