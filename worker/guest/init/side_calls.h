/* Serves a session's side calls: the requests that do not wait for a running turn. */
#pragma once

#include "guest/init/session_server.h"

/* From now on, the worker's stream hands their frames here as they are read. */
void side_calls_listen(struct session_server *session);
