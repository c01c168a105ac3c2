/* Carries one connection of the proxy, both ways. */
#pragma once

#include "common/base.h"

/* Sends `first` to the server ahead of the client's bytes. Returns when both sides have ended, or
 * the client's socket is closed, as it is at the end of the job. Closes neither. */
void proxy_copy(int client, int server, struct span first, bool is_connect);
