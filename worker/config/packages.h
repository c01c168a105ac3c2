/* The settings of dependencies. config/packages.cfg gives each meaning and default. */
#pragma once

#include "common/settings.h"

enum automatic { AUTOMATIC_LISTED, AUTOMATIC_ANY, AUTOMATIC_NONE };
enum package_syntax { SYNTAX_PIP, SYNTAX_NPM };
enum { PACKAGE_SYNTAXES = SYNTAX_NPM + 1 };

struct dependencies_config {
    unsigned automatic; /* enum automatic */
    uint32_t cache_life_s, cache_mb, timeout_ms, memory_mb, max_installs;
    const char *network, *proxy, *ca_file;
    bool allow_scripts;
};

struct installer {
    const char *name;
    unsigned syntax; /* enum package_syntax */
    struct strings argv;
    const char *mount;
    const char *index, *token; /* Each may be NULL. */
    struct strings packages, more_packages, deny, companions, plain_modules;
};

extern const struct setting dependencies_settings[], installer_settings[];
