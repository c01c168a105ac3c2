/* Serves the worker in a session's container. */
#pragma once

#include "guest/init/init.h"

/* Serves a session's frames until the attach stream closes. Nothing is ever reset. */
MUST_CHECK bool session_serve(struct init *init, struct error *err);
