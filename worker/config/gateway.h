/* The settings of `sandq gateway`. config/gateway.cfg gives each meaning and default. */
#pragma once

#include "common/settings.h"

struct gateway_config {
    const char *listen;
};

extern const struct setting gateway_settings[];
