#pragma once

#include "common/settings.h"

/* Describes struct config. */
extern const struct setting config_table[];
