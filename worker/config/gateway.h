/* The settings of `sandq gateway`. config/gateway.cfg gives each meaning and default. */
#pragma once

#include "common/settings.h"
#include "config/limits.h"

struct api_key {
    const char *name;
    const char *tenant, *key, *sha256; /* Each may be NULL. */
    bool audit, read_only;
};

struct gateway_mcp_config {
    struct strings languages;
    const char *image;
    struct limits limits; /* 0 where a job's default applies. */
    uint32_t idle_timeout_s, session_percent, min_idle_s;
};

struct gateway_config {
    const char *listen, *cert_file, *key_file;
    struct rows keys;
    struct strings keyless_addresses, cors_origins;
    bool no_auth;
    const char *keyless_tenant;
    uint32_t max_waiting, max_buffered_mb, max_transfers_mb;
    uint32_t audit_connections, audit_timeout_s;
    uint32_t idle_timeout_s, transfer_timeout_s, broker_timeout_s, wait_timeout_s, drain_timeout_s;
    struct gateway_mcp_config mcp;
};

extern const struct setting gateway_settings[];
