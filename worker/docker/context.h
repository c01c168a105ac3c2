/* Finds the engine's address: in the settings, or else where the `docker` command would look. */
#pragma once

#include <limits.h>

#include "config/config.h"

struct docker_address {
    char host[PATH_MAX];
    char cert_path[PATH_MAX]; /* Empty for no TLS. */
};

/* Fails if the current context is missing. */
MUST_CHECK bool docker_find_address(const struct docker_config *config,
                                    struct docker_address *address, struct error *err);
