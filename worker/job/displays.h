/* A turn's `displays`. Its kernel reports them as a JSON array of objects, with a null in place of
 * any that it had no room for. */
#pragma once

#include "job/result.h"

/* Adds the member, in at most `space` bytes, unless it would be empty. A turn that has a value and
 * no report displays that value. Returns false if anything was left out: what is malformed, and
 * what does not fit. A display keeps its plain text if only that fits. */
bool displays_put(struct buf *out, const struct execution *execution, size_t space);
