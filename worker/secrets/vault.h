/* Reads secrets from HashiCorp Vault. */
#pragma once

#include "common/buf.h"
#include "config/access.h"

/* Adds one field of a secret in a KV version 2 mount. */
MUST_CHECK bool vault_read(const struct vault_config *vault, const struct secret *secret,
                           uint32_t timeout_ms, struct buf *value, struct error *err);
