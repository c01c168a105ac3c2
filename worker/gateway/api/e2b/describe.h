/* Writes a sandbox as E2B's SDK reads it. */
#pragma once

#include "gateway/api/e2b/call.h"

/* Room for one sandbox, beside its metadata. */
#define E2B_DESCRIPTION_BYTES (4 * KIB)

/* An object. `token` may be NULL. */
void e2b_describe(struct buf *out, const char *member, const struct e2b_row *row, const char *id,
                  const char *token);

/* The same for the call's sandbox, with its token if this gateway can make that. */
void e2b_describe_call(struct buf *out, const char *member, const struct e2b_call *call);
void e2b_answer_with_sandbox(const struct e2b_call *call, unsigned status);
