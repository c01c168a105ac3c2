#pragma once

#include "common/buf.h"
#include "config/config.h"

/* Adds docs/openapi.json as one document that is true of this gateway: with the schema files that
 * it refers to, the languages that are set up, and the operator's ceilings. */
void openapi_write(const struct config *config, struct buf *out);
