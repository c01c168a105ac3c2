#pragma once

#include "sandbox/sandbox.h"

/* Creates the container for a spec, with its mounts and environment, and does not start it. */
MUST_CHECK bool blueprint_create_container(const struct engine *engine, const char *name,
                                           const struct sandbox_spec *spec, struct error *err);
