/* Opens a listening TCP socket. */
#pragma once

#include "common/error.h"

enum { LISTENER_NAME_SIZE = 80 };

/* Listens on "HOST:PORT" or "[IPV6]:PORT". Port 0 takes a free one, and `bound` says which.
 * Returns a non-blocking socket, or -1. */
MUST_CHECK int listener_open(const char *address, char bound[LISTENER_NAME_SIZE],
                             struct error *err);
