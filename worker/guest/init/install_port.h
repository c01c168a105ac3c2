/* The socket on which a session's programs ask for packages: see guest/install_protocol.h. */
#pragma once

#include "guest/init/frame_stream.h"

MUST_CHECK bool install_port_listen(struct frame_stream *worker, struct error *err);
void install_port_answer(struct span answer);
/* Whether some program is waiting for the worker's answer. */
bool install_port_is_awaited(void);
