/* Ends the process when a server that has stopped answering holds up the worker's start or stop.
 * That loses nothing: the jobs return to the queue, and the containers end with their streams. */
#pragma once

#include <pthread.h>

#include "common/base.h"

enum { WATCHDOG_SHORT_TIMEOUT_MS = 15000 };

struct watchdog {
    int signal_fd, wakeup;
    int timeout_ms;
    pthread_t thread;
};

/* Allows `timeout_ms` (-1 for ever), and WATCHDOG_SHORT_TIMEOUT_MS from when `signal_fd` is
 * readable. */
void watchdog_start(struct watchdog *watchdog, int signal_fd, int timeout_ms);
void watchdog_stop(struct watchdog *watchdog);
