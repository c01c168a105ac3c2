/* sandq's own HTTP API. docs/openapi.json describes each route. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol sandq_protocol;

/* Other protocols may use these two as well. */

/* From `X-API-Key: KEY`, or else `Authorization: Bearer KEY`. */
struct span sandq_find_key(const struct request *request);
/* As {"id","error":{"code","message"}}, or as the `invalid` result, which has those members too. If
 * events have begun, it is the last of them. */
void sandq_answer_error(struct request *request, const struct http_error *error);
