/* Fetches secrets for one job. No error message ever holds a value. */
#pragma once

#include "config/config.h"

struct secrets {
    struct strings variables; /* NAME=value */
    struct strings values;    /* What to mask: each value, in each of its encodings. */
};

/* Each name must have a row in the settings. */
MUST_CHECK bool secrets_fetch(const struct config *config, struct strings names,
                              struct secrets *secrets, struct arena *arena, struct error *err);
