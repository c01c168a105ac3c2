/* Ends the process when a server that has stopped answering holds up the worker's start or stop.
 * That loses nothing: the jobs return to the queue, and the containers end with their streams. */
#pragma once

#include <pthread.h>

#include "common/base.h"

enum { WATCHDOG_HURRIED_MS = 15000 };

struct watchdog {
    int signal_fd, wakeup;
    int patience_ms;
    pthread_t thread;
};

/* Allows `patience_ms` (-1 for ever), and WATCHDOG_HURRIED_MS from when `signal_fd` is readable. */
void watchdog_start(struct watchdog *watchdog, int signal_fd, int patience_ms);
void watchdog_stop(struct watchdog *watchdog);
