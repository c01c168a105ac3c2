#include "config/schema.h"

#include "config/config.h"

static const struct setting amqp[] = {
    {TEXT(amqp_config, url)},      {COUNT(amqp_config, heartbeat_s, 1, 600)},
    {TEXT(amqp_config, ca_file)},  {TEXT(amqp_config, cert_file)},
    {TEXT(amqp_config, key_file)}, {0},
};

static const struct setting queue[] = {
    {TEXT(queue_config, prefix)},
    {COUNT(queue_config, max_message_mb, 1, 127)},
    {0},
};

static const struct setting database[] = {
    {TEXT(database_config, url)},
    {COUNT(database_config, connections, 1, 64)},
    {0},
};

static const struct setting audit[] = {
    {COUNT(audit_config, retention_days, 0, 36500)},
    {COUNT(audit_config, max_mb, 0, 1000000000)},
    {0},
};

static const struct setting docker[] = {
    {TEXT(docker_config, host)},
    {TEXT(docker_config, cert_path)},
    {TEXT(docker_config, runtime)},
    {0},
};

static const struct setting worker[] = {
    {COUNT(worker_config, concurrency, 0, 256)},
    {COUNT(worker_config, reserved_slots, 0, 256)},
    {COUNT(worker_config, spare_slots, 0, 256)},
    {COUNT(worker_config, lookahead, 0, 1024)},
    {COUNT(worker_config, max_waiting, 0, 256)},
    {COUNT(worker_config, max_waiting_reads, 1, 1024)},
    {COUNT(worker_config, max_attempts, 1, 20)},
    {COUNT(worker_config, lease_s, 3, 3600)},
    {COUNT(worker_config, delivery_timeout_s, 1, DAY_S)},
    {COUNT(worker_config, drain_timeout_s, 0, DAY_S)},
    {TEXT(worker_config, listen)},
    {0},
};

static const struct setting compile[] = {
    {COUNT(compile_config, timeout_ms, 1, DAY_MS)},
    {COUNT(compile_config, memory_mb, 8, 1 << 20)},
    {COUNT(compile_config, pids, 1, 1 << 20)},
    {COUNT(compile_config, cache_mb, 0, 1 << 20)},
    {0},
};

static const struct setting judging[] = {
    {COUNT(judging_config, max_output_mb, 1, 1 << 20)},
    {COUNT(judging_config, max_round_trips, 1, 100000000)},
    {0},
};

static const struct setting sessions[] = {
    {COUNT(sessions_config, max_sessions, 0, 1024)},
    {COUNT(sessions_config, max_spares, 0, 256)},
    {COUNT(sessions_config, max_per_tenant, 1, 1e6)},
    {COUNT(sessions_config, tenant_percent, 1, 100)},
    {COUNT(sessions_config, checkpoint_mb, 1, 8192)},
    {COUNT(sessions_config, max_snapshots, 0, 1e5)},
    {COUNT(sessions_config, idle_timeout_s, 1, 365 * DAY_S)},
    {COUNT(sessions_config, max_age_s, 1, 365 * DAY_S)},
    {COUNT(sessions_config, drain_grace_s, 0, DAY_S)},
    {0},
};

static const struct setting pool[] = {
    {COUNT(pool_config, memory_mb, 0, 1e9)},         {COUNT(pool_config, max_containers, 0, 1024)},
    {COUNT(pool_config, max_runs, 1, 1e9)},          {COUNT(pool_config, max_age_s, 1, 30 * DAY_S)},
    {COUNT(pool_config, max_idle_s, 1, 30 * DAY_S)}, {BOOL(pool_config, prewarm)},
    {COUNT(pool_config, max_learned, 0, 1024)},      {0},
};

static const struct setting images[] = {
    {LIST(images_config, allowed)},
    {LIST(images_config, build)},
    {0},
};

static const struct setting logging[] = {
    {CHOICE(log_config, level, "debug", "info", "warn", "error")},
    {CHOICE(log_config, format, "text", "json")},
    {0},
};

static const struct setting language[] = {
    {LIST(language, aliases)},
    {TEXT(language, image)},
    {TEXT(language, file)},
    {TEXT(language, version)},
    {LIST(language, run)},
    {RENAMED("launcher", language, launcher_name), .type = SETTING_TEXT},
    {RENAMED("installer", language, installer_name), .type = SETTING_TEXT},
    {CHOICE(language, inspector, "none", "python", "node", "bash")},
    {BOOL(language, optional)},
    {LIST(language, sources)},
    {LIST(language, endings)},
    {LIST(language, crash_lines)},
    {LIST(language, kernel)},
    {LIST(language, env)},
    {COUNT(language, threads, 0, 256)},
    {LIST(language, compile)},
    {TEXT(language, compiled)},
    {LIST(language, syntax_check)},
    {TEXT(language, tools)},
    {TEXT(language, version_variable)},
    {0},
};

/* What names the language, and what the policy reads, is the same in all its versions. */
static const struct setting further_version[] = {
    {RENAMED("language", language, version_of), .type = SETTING_TEXT},
    {TEXT(language, version)},
    {TEXT(language, image)},
    {LIST(language, run)},
    {RENAMED("launcher", language, launcher_name), .type = SETTING_TEXT},
    {RENAMED("installer", language, installer_name), .type = SETTING_TEXT},
    {LIST(language, kernel)},
    {LIST(language, env)},
    {COUNT(language, threads, 0, 256)},
    {LIST(language, compile)},
    {TEXT(language, compiled)},
    {LIST(language, syntax_check)},
    {TEXT(language, tools)},
    {0},
};

static const struct setting launcher[] = {
    {CHOICE(launcher, mode, "spare", "fork")},
    {LIST(launcher, argv)},
    {LIST(launcher, env)},
    {LIST(launcher, preload)},
    {LIST(launcher, cold_env)},
    {COUNT(launcher, threads, 0, 256)},
    {COUNT(launcher, memory_mb, 0, 1024)},
    {0},
};

static const struct setting framework[] = {
    {LIST(framework, languages)}, {LIST(framework, compile)},
    {LIST(framework, run)},       {LIST(framework, modules)},
    {LIST(framework, reserved)},  {TEXT(framework, runner)},
    {TEXT(framework, preload)},   {0},
};

static const struct setting registry[] = {
    {TEXT(image_registry, server)},
    {TEXT(image_registry, username)},
    {TEXT(image_registry, password)},
    {0},
};

const struct setting config_schema[] = {
    {GROUP(config, amqp, amqp)},
    {GROUP(config, queue, queue)},
    {GROUP(config, database, database)},
    {GROUP(config, audit, audit)},
    {GROUP(config, docker, docker)},
    {GROUP(config, worker, worker)},
    {GROUP(config, limits, limit_settings)},
    {GROUP(config, ceilings, limit_settings)},
    {GROUP(config, compile, compile)},
    {GROUP(config, judging, judging)},
    {GROUP(config, pool, pool)},
    {GROUP(config, images, images)},
    {GROUP(config, log, logging)},
    {GROUP(config, blobs, blobs_settings)},
    {GROUP(config, gateway, gateway_settings)},
    {GROUP(config, judge0, judge0_settings)},
    {GROUP(config, e2b, e2b_settings)},
    {GROUP(config, sessions, sessions)},
    {GROUP(config, policy, policy_settings)},
    {GROUP(config, alerts, alerts_settings)},
    {GROUP(config, dependencies, dependencies_settings)},
    {GROUP(config, access, access_settings)},
    {GROUP(config, vault, vault_settings)},
    {ROWS(config, rules, rule, rule_settings)},
    {ROWS(config, installers, installer, installer_settings)},
    {ROWS(config, tenants, tenant, tenant_settings)},
    {ROWS(config, secrets, secret, secret_settings)},
    {ROWS(config, volumes, shared_volume, volume_settings)},
    {ROWS(config, languages, language, language)},
    {ROWS(config, versions, language, further_version)},
    {ROWS(config, launchers, launcher, launcher)},
    {ROWS(config, frameworks, framework, framework)},
    {ROWS(config, registries, image_registry, registry)},
    {0},
};
