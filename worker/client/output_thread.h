/* Passes output messages on from a thread of its own. A local pipeline would otherwise wait for a
 * slow reader, such as a pager, and then take its container for dead. */
#pragma once

#include "job/live.h"

struct spool;

/* `to` may block. */
struct spool *spool_start(struct output_sink to);
/* Never blocks, and refuses messages once too many wait. */
struct output_sink spool_sink(struct spool *spool);
/* Waits until every message has been passed on, and frees the spool. */
void spool_finish(struct spool *spool);
