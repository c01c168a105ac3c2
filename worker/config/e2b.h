/* The settings for E2B's SDK. config/e2b.cfg gives each meaning and default. */
#pragma once

#include "config/limits.h"

struct e2b_template {
    const char *name;
    const char *language, *image; /* The second may be NULL or empty. */
    struct limits limits;         /* 0 where the general one holds. */
    struct strings dependencies;
    bool offline;
};

struct e2b_config {
    struct rows templates;
};

extern const struct setting e2b_settings[];

struct config;
MUST_CHECK bool e2b_config_check(const struct config *config, struct error *err);
