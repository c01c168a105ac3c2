/* SHA-256, base64 and random ids, from libcrypto. */
#pragma once

#include "common/buf.h"

enum { SHA256_SIZE = 32, SHA256_HEX_SIZE = 65, UUID_SIZE = 37 };

struct sha256;
struct sha256 *sha256_begin(void);
void sha256_add(struct sha256 *hash, const void *bytes, size_t len);
/* Adds the length first, so that neighbouring pieces cannot run together. */
void sha256_add_piece(struct sha256 *hash, struct span bytes);
/* Both free the hash. */
void sha256_end(struct sha256 *hash, uint8_t digest[SHA256_SIZE]);
void sha256_end_hex(struct sha256 *hash, char hex[SHA256_HEX_SIZE]);
void sha256_sum(struct span bytes, uint8_t digest[SHA256_SIZE]);
void sha256_to_hex(const uint8_t digest[SHA256_SIZE], char hex[SHA256_HEX_SIZE]);
void sha256_hex(struct span bytes, char hex[SHA256_HEX_SIZE]);

size_t base64_encoded_size(size_t len);
void base64_add(struct buf *out, struct span bytes);
/* Adds the decoded bytes. White space and missing padding are fine; other faults are not. */
MUST_CHECK bool base64_decode(struct buf *out, struct span text);

void uuid_generate(char out[UUID_SIZE]);
uint64_t random_u64(void);
