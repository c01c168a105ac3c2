/* Decides a sandbox's network: what the SDK asks for, as far as the tenant's grant allows it. */
#pragma once

#include "common/buf.h"
#include "config/access.h"
#include "job/field_reader.h"

struct e2b_network_wish {
    bool is_closed;
    struct span rules; /* The request's `network`. May be absent. */
};

/* Adds `network` to an open step. */
MUST_CHECK bool e2b_put_network(const struct field_reader *in, struct e2b_network_wish wish,
                                const struct tenant *tenant, struct buf *step);
