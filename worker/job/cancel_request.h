/* Encodes and decodes a request to cancel a job, the one message on the control exchange. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"
#include "common/error.h"

struct cancel_request {
    const char *tenant, *id;
};

/* The tenant is NULL if the message names none. */
MUST_CHECK bool cancel_request_decode(struct span message, struct cancel_request *request,
                                      struct arena *arena, struct error *err);
void cancel_request_encode(const struct cancel_request *request, struct buf *out);
