/* Everything that an operator can set. config/sandq.cfg gives each meaning and default. */
#pragma once

#include "common/settings.h"
#include "config/access.h"
#include "config/blobs.h"
#include "config/e2b.h"
#include "config/gateway.h"
#include "config/judge0.h"
#include "config/packages.h"
#include "config/policy.h"

struct launcher {
    const char *name;
    unsigned mode; /* enum launch_mode */
    struct strings argv, env, preload, cold_env;
    uint32_t threads, memory_mb;
};

/* The argument of a language's `compile` that stands for all of a job's `compile_args`. */
#define COMPILE_ARGS_PLACEHOLDER "{compile_args}"

struct language {
    const char *name;
    struct strings aliases, run, compile, env, kernel, sources, syntax_check;
    struct strings endings;     /* Of its source files, beside that of `file`. */
    struct strings crash_lines; /* Patterns for a line of stderr that reports an uncaught error. */
    uint32_t threads;
    bool optional;      /* No sandbox is kept ready for it, and its image may be missing. */
    unsigned inspector; /* enum inspector */
    const char *image, *file;
    const char *version; /* What the row promises, such as "3.13". May be NULL. */
    const char *launcher_name, *installer_name, *compiled, *tools; /* Each may be NULL. */
    const struct launcher *launcher;
    const struct installer *installer;

    /* See config/versions.h. */
    const struct language *default_version; /* The language's own row, which may be this one. */
    struct language *next_version;
    const char *version_row;      /* Its name in `versions`. NULL for the default. */
    const char *version_of;       /* As a row of `versions` is read: its language. */
    const char *version_variable; /* Where other people's images state the version. May be NULL. */
    struct {
        const char *image, *version;
    } built_in; /* Before the operator's settings. NULL in the operator's own rows. */
    bool has_built_in_image;
};

/* What runs a job's `tests`. Its commands, where it has them, replace the language's. */
struct framework {
    const char *name;
    struct strings languages, compile, run;
    struct strings modules;       /* Imports that it provides itself. */
    struct strings reserved;      /* Patterns for names that only the tests' files may have. */
    const char *runner, *preload; /* For the language's launcher. Each may be NULL. */
};

struct image_registry {
    const char *name, *server, *username, *password;
};

struct config {
    struct amqp_config {
        const char *url, *ca_file, *cert_file, *key_file;
        uint32_t heartbeat_s;
    } amqp;
    struct queue_config {
        const char *prefix;
        uint32_t max_message_mb;
    } queue;
    struct database_config {
        const char *url;
        uint32_t connections;
    } database;
    struct audit_config {
        uint32_t retention_days, max_mb;
    } audit;
    struct docker_config {
        const char *host, *cert_path, *runtime;
    } docker;
    struct worker_config {
        uint32_t concurrency, reserved_slots, spare_slots, lookahead, max_waiting, max_attempts;
        uint32_t max_waiting_reads;
        uint32_t lease_s, delivery_timeout_s, drain_timeout_s;
        const char *listen;
    } worker;
    struct limits limits, ceilings;
    struct compile_config {
        uint32_t timeout_ms, memory_mb, pids, cache_mb;
    } compile;
    struct judging_config {
        uint32_t max_output_mb, max_round_trips;
    } judging;
    struct sessions_config {
        uint32_t max_sessions, max_spares, max_per_tenant, tenant_percent;
        uint32_t checkpoint_mb, max_snapshots;
        uint32_t idle_timeout_s, max_age_s, drain_grace_s;
    } sessions;
    struct pool_config {
        uint32_t memory_mb, max_containers, max_runs, max_age_s, max_idle_s;
        bool prewarm;
        uint32_t max_learned;
    } pool;
    struct images_config {
        struct strings allowed, build;
    } images;
    struct log_config {
        unsigned level, format; /* enum log_level, enum log_format */
    } log;
    struct blobs_config blobs;
    struct gateway_config gateway;
    struct judge0_config judge0;
    struct e2b_config e2b;
    struct policy_config policy;
    struct alerts_config alerts;
    struct dependencies_config dependencies;
    struct access_config access;
    struct vault_config vault;
    struct rows languages, launchers, registries, rules, installers, tenants, secrets, volumes;
    struct rows frameworks;
    struct rows versions; /* As they were written. Use a language's next_version. */
    struct name_map tenants_by_id, languages_by_name; /* The second has the aliases too. */
    struct arena arena;
};

/* A command-line flag that stands for a setting. */
struct config_override {
    const char *flag, *path, *value;
};

/* Reads the defaults, then `file` (NULL for SANDQ_CONFIG, if set), the environment and the
 * overrides. Call config_free even after a failure. Read-only afterwards, so threads share it. */
MUST_CHECK bool config_load(struct config *config, const char *file,
                            const struct config_override *overrides, size_t override_count,
                            struct error *err);
void config_free(struct config *config);

size_t config_max_message(const struct config *config);

/* By name or alias, in any letter case. The error lists the languages. */
const struct language *config_find_language(const struct config *config, const char *name,
                                            struct error *err);
