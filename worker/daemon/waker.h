/* The thread that watches the descriptors of the items that sleep, so that they need none of their
 * own. Safe from any thread. */
#pragma once

#include "common/base.h"

struct waker;

/* `wake` is called on that thread. It may be called for a serial that no longer sleeps. */
struct waker *waker_start(void (*wake)(void *context, int64_t serial), void *context);
/* Accepts NULL. */
void waker_stop(struct waker *waker);

/* Has `wake` called once, when the descriptor is readable. The caller may close it at any time. */
MUST_CHECK bool waker_watch(struct waker *waker, int fd, int64_t serial);
