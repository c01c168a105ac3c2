/* The pool's part of a worker's /metrics. */
#pragma once

#include "sandbox/pool.h"

void pool_put_metrics(struct pool *pool, struct buf *out);
