#include "config/gateway.h"

#include "config/schema.h"

static const struct setting key_settings[] = {
    {TEXT(api_key, tenant)}, {TEXT(api_key, key)},       {TEXT(api_key, sha256)},
    {BOOL(api_key, audit)},  {BOOL(api_key, read_only)}, {0},
};

static const struct setting mcp_settings[] = {
    {LIST(gateway_mcp_config, languages)},
    {TEXT(gateway_mcp_config, image)},
    {GROUP(gateway_mcp_config, limits, limit_settings)},
    {COUNT(gateway_mcp_config, idle_timeout_s, 0, UINT32_MAX)},
    {COUNT(gateway_mcp_config, session_percent, 1, 100)},
    {COUNT(gateway_mcp_config, min_idle_s, 0, DAY_S)},
    {0},
};

const struct setting gateway_settings[] = {
    {TEXT(gateway_config, listen)},
    {TEXT(gateway_config, cert_file)},
    {TEXT(gateway_config, key_file)},
    {ROWS(gateway_config, keys, api_key, key_settings)},
    {LIST(gateway_config, keyless_addresses)},
    {LIST(gateway_config, cors_origins)},
    {BOOL(gateway_config, no_auth)},
    {TEXT(gateway_config, keyless_tenant)},
    {COUNT(gateway_config, max_waiting, 1, 100000)},
    {COUNT(gateway_config, max_buffered_mb, 1, 65536)},
    {COUNT(gateway_config, max_transfers_mb, 1, 65536)},
    {COUNT(gateway_config, audit_connections, 1, 64)},
    {COUNT(gateway_config, audit_timeout_s, 1, 25)},
    {COUNT(gateway_config, idle_timeout_s, 1, DAY_S)},
    {COUNT(gateway_config, transfer_timeout_s, 1, DAY_S)},
    {COUNT(gateway_config, broker_timeout_s, 1, 300)},
    {COUNT(gateway_config, wait_timeout_s, 1, DAY_S)},
    {COUNT(gateway_config, drain_timeout_s, 0, DAY_S)},
    {GROUP(gateway_config, mcp, mcp_settings)},
    {0},
};
