/* E2B's contexts, which are a session's interpreters. */
#pragma once

#include "gateway/api/e2b/body.h"

extern const struct protocol e2b_contexts_protocol;

/* Gives sandq's name for a context's language. Leaves `name` alone if the field is absent. */
MUST_CHECK bool e2b_body_language(struct e2b_body *body, int field, const char **name);
