#include "config/packages.h"

#include "config/schema.h"

const struct setting dependencies_settings[] = {
    {CHOICE(dependencies_config, automatic, "listed", "any", "none")},
    {COUNT(dependencies_config, cache_life_s, 1, 3650 * DAY_S)},
    {COUNT(dependencies_config, cache_mb, 1, 1 << 24)},
    {COUNT(dependencies_config, timeout_ms, 1, DAY_MS)},
    {COUNT(dependencies_config, memory_mb, 64, 1 << 20)},
    {COUNT(dependencies_config, max_installs, 1, 32)},
    {TEXT(dependencies_config, network)},
    {TEXT(dependencies_config, proxy)},
    {TEXT(dependencies_config, ca_file)},
    {BOOL(dependencies_config, allow_scripts)},
    {0},
};

const struct setting installer_settings[] = {
    {CHOICE(installer, syntax, "pip", "npm")},
    {LIST(installer, argv)},
    {TEXT(installer, mount)},
    {TEXT(installer, index)},
    {TEXT(installer, token)},
    {LIST(installer, packages)},
    {LIST(installer, more_packages)},
    {LIST(installer, deny)},
    {LIST(installer, companions)},
    {LIST(installer, plain_modules)},
    {0},
};
