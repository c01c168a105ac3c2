#include "config/gateway.h"

#include "config/table.h"

const struct setting gateway_settings[] = {
    {TEXT(gateway_config, listen)},
    {0},
};
