/* Passes output messages on from a thread of its own. A local pipeline would otherwise wait for a
 * slow reader, such as a pager, and then take its container for dead. */
#pragma once

#include "job/live_output.h"

struct output_thread;

/* `to` may block. */
struct output_thread *output_thread_start(struct output_sink to);
/* Never blocks, and refuses messages once too many wait. */
struct output_sink output_thread_sink(struct output_thread *thread);
/* Waits until every message has been passed on, and frees the thread. */
void output_thread_finish(struct output_thread *thread);
