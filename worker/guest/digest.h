/* A quick 128-bit sum, by which init tells what it has sent before. A sandbox that forges one
 * deceives only itself, so nothing else may rely on it. */
#pragma once

#include "common/base.h"

struct digest {
    uint64_t words[2];
};

struct digest digest_of(struct span bytes);
/* For qsort and bsearch, of anything that begins with a digest. */
int digest_compare(const void *left, const void *right);

static inline bool digest_is_zero(struct digest digest)
{
    return !digest.words[0] && !digest.words[1];
}
