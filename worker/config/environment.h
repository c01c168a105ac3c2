/* Finds SANDQ_ variables that set nothing, and were probably meant to. */
#pragma once

#include "config/config.h"

/* Call it once the settings are read, since their rows have variables too. */
MUST_CHECK bool environment_check(struct config *config, struct error *err);
