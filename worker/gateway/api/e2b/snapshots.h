/* E2B's snapshots, which are sandq's own: an id is a snapshot's name. */
#pragma once

#include "common/buf.h"

void e2b_describe_snapshot(struct buf *out, const char *name);
