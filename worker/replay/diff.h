/* Shows how two texts differ, line by line, for a person to read. */
#pragma once

#include "common/buf.h"

enum { DIFF_MAX_BYTES = 64 * 1024 };

/* Adds lines that start with "-" (only before), "+" (only after), " " (both) or "@" (where in
 * `before` the next ones are), and nothing if the texts are equal. Control characters are escaped.
 * It adds at most DIFF_MAX_BYTES: long lines are cut around their change, and a long diff ends
 * with a line that says so. */
void diff_add(struct buf *out, struct span before, struct span after);
