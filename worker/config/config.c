#include "config/config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/buf.h"
#include "common/embedded.h"
#include "config/environment.h"
#include "config/schema.h"
#include "config/versions.h"
#include "guest/frame.h"

/* The one bound on the number of rows. A tenant with a key and a secret takes some 300 bytes. */
enum { MAX_FILE_MIB = 64 };

static const char *getenv_if_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool read_defaults(const struct settings *settings, struct error *err)
{
    for (const struct embedded_file *file = embedded_files; file->name; file++)
        if (starts_with(file->name, "config/") &&
            !settings_read(settings, file->name, file->content, err))
            return false;
    return true;
}

static bool read_file(const struct settings *settings, const char *path, struct error *err)
{
    AUTO_BUF struct buf text = {.max = MAX_FILE_MIB * MIB};
    if (buf_read_file(&text, path))
        return settings_read(settings, path, buf_span(&text), err);
    if (errno == EFBIG)
        return error_set(err, ERR_INVALID, "the settings file %s is too large: the most is %d MiB",
                         path, MAX_FILE_MIB);
    return error_set(err, ERR_INVALID, "cannot read the settings file %s: %m", path);
}

static bool apply_overrides(const struct settings *settings,
                            const struct config_override *overrides, size_t count,
                            struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const struct config_override *override = &overrides[i];
        if (override->value && !settings_set(settings, override->path, override->value, err))
            return error_wrap(err, "%s", override->flag);
    }
    return true;
}

static bool read_environment(const struct settings *settings, struct error *err)
{
    char docker_folder[PATH_MAX];
    text_format(docker_folder, sizeof docker_folder, "%s/.docker", getenv_if_set("HOME") ?: "");
    const char *cert_path = getenv_if_set("DOCKER_CERT_PATH") ?: docker_folder;
    const struct config_override others[] = {
        /* The variable, the setting and the value. */
        {"SANDQ_CONCURRENCY", "worker.concurrency", getenv_if_set("SANDQ_CONCURRENCY")},
        {"DOCKER_HOST", "docker.host", getenv_if_set("DOCKER_HOST")},
        {"DOCKER_CERT_PATH", "docker.cert_path",
         getenv_if_set("DOCKER_TLS_VERIFY") ? cert_path : NULL},
    };
    return apply_overrides(settings, others, ARRAY_LEN(others), err) &&
           settings_read_environment(settings, "SANDQ", err);
}

static bool link_language(const struct config *config, struct language *language, struct error *err)
{
    if (!language->image || !*language->image || !language->file || !*language->file)
        return error_set(err, ERR_INVALID, "needs `image` and `file`");
    if (is_set(language->installer_name)) {
        language->installer = rows_find(&config->installers, language->installer_name);
        if (!language->installer || !language->installer->argv.count ||
            !is_set(language->installer->mount))
            return error_set(err, ERR_INVALID,
                             "`installers` has no row \"%s\" with an `argv` and a `mount`",
                             language->installer_name);
    }
    if (!is_set(language->launcher_name) &&
        (language->inspector == INSPECTOR_PYTHON || language->inspector == INSPECTOR_NODE))
        return error_set(err, ERR_INVALID, "that `inspector` needs its `launcher`");
    if (!is_set(language->launcher_name) && !language->run.count)
        return error_set(err, ERR_INVALID, "needs `run` or `launcher`");
    if (!is_set(language->launcher_name))
        return true;
    language->launcher = rows_find(&config->launchers, language->launcher_name);
    if (!language->launcher || !language->launcher->argv.count)
        return error_set(err, ERR_INVALID, "`launchers` has no row \"%s\" with an `argv`",
                         language->launcher_name);
    /* After a compiler, init could not tell the fork server's spare from a leftover. */
    if (language->compile.count && language->launcher->mode == LAUNCH_FORK)
        return error_set(err, ERR_INVALID,
                         "`compile` cannot go with a launcher that forks; give `run` in its place");
    return true;
}

static bool check_framework(const struct config *config, const struct framework *framework,
                            struct error *err)
{
    for (size_t i = 0; i < framework->languages.count; i++) {
        const char *name = framework->languages.items[i];
        const struct language *language = rows_find(&config->languages, name);
        if (!language)
            return error_set(err, ERR_INVALID, "`languages` has no row \"%s\"", name);
        for (const struct language *row = language; row; row = row->next_version)
            if (row->launcher && (framework->run.count || framework->compile.count))
                return error_set(err, ERR_INVALID,
                                 "%s has a launcher, so give `runner`, and no command", name);
    }
    return true;
}

static bool check_rows(const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->languages.count; i++) {
        struct language *language = config->languages.items[i];
        if (!link_language(config, language, err))
            return error_wrap(err, "languages.%s", language->name);
        for (struct language *row = language->next_version; row; row = row->next_version)
            if (!link_language(config, row, err))
                return error_wrap(err, "versions.%s", row->version_row);
    }
    for (size_t i = 0; i < config->frameworks.count; i++) {
        const struct framework *framework = config->frameworks.items[i];
        if (!check_framework(config, framework, err))
            return error_wrap(err, "frameworks.%s", framework->name);
    }
    for (size_t i = 0; i < config->registries.count; i++) {
        const struct image_registry *registry = config->registries.items[i];
        if (!registry->server || !registry->username || !registry->password)
            return error_set(err, ERR_INVALID,
                             "registries.%s: needs `server`, `username` and `password`",
                             registry->name);
    }
    return true;
}

static bool check_values(const struct config *config, struct error *err)
{
    for (const struct setting *limit = limit_settings; limit->name; limit++)
        if (limits_get(&config->limits, limit) > limits_most(&config->ceilings, limit))
            return error_set(err, ERR_INVALID,
                             "limits.%s (%.15g) is above ceilings.%s (%.15g); change one of them",
                             limit->name, limits_get(&config->limits, limit), limit->name,
                             limits_get(&config->ceilings, limit));
    size_t prefix_len = strlen(config->queue.prefix);
    if (prefix_len == 0 || prefix_len > 200)
        return error_set(err, ERR_INVALID, "queue.prefix must have 1 to 200 bytes");
    if (config->pool.max_containers && config->pool.max_containers < config->worker.concurrency)
        return error_set(err, ERR_INVALID, "pool.max_containers must be at least the %u slots",
                         config->worker.concurrency);
    return true;
}

/* A job that is given more time than its delivery has could never use it, on any attempt. */
static bool check_timeouts(const struct config *config, const struct limits *ceilings,
                           struct error *err)
{
    uint32_t max_s = config->worker.delivery_timeout_s;
    for (const struct setting *limit = limit_settings; limit->name; limit++)
        if (strstr(limit->name, "timeout_ms") && limits_get(ceilings, limit) > max_s * 1000.0)
            return error_set(err, ERR_INVALID,
                             "ceilings.%s (%.15g) is above worker.delivery_timeout_s (%u seconds); "
                             "lower the ceiling, or raise that and the broker's consumer_timeout",
                             limit->name, limits_get(ceilings, limit), max_s);
    return true;
}

static bool check_ceilings(const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->tenants.count; i++) {
        const struct tenant *tenant = config->tenants.items[i];
        if (!check_timeouts(config, &tenant->ceilings, err))
            return error_wrap(err, "tenants.%s", tenant->name);
    }
    return check_timeouts(config, &config->ceilings, err);
}

static bool check_mcp_languages(const struct config *config, struct error *err)
{
    struct strings names = config->gateway.mcp.languages;
    if (!names.count)
        return error_set(err, ERR_INVALID, "gateway.mcp.languages must name at least one");
    for (size_t i = 0; i < names.count; i++)
        if (!config_find_language(config, names.items[i], err))
            return error_wrap(err, "gateway.mcp.languages");
    return true;
}

static void fill_automatic_values(struct config *config)
{
    struct worker_config *worker = &config->worker;
    if (worker->concurrency == 0)
        worker->concurrency = (uint32_t)MIN(2 * MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), 256);
    worker->reserved_slots = MIN(worker->reserved_slots, worker->concurrency - 1);
}

/* Names go in first, so that a name wins over another language's alias. */
static void index_languages(struct config *config)
{
    struct name_map *index = &config->languages_by_name;
    index->ignores_case = true;
    for (size_t i = 0; i < config->languages.count; i++) {
        struct language *language = config->languages.items[i];
        name_map_add(index, language->name, language, &config->arena);
    }
    for (size_t i = 0; i < config->languages.count; i++) {
        struct language *language = config->languages.items[i];
        for (size_t j = 0; j < language->aliases.count; j++)
            name_map_add(index, language->aliases.items[j], language, &config->arena);
    }
}

bool config_load(struct config *config, const char *file, const struct config_override *overrides,
                 size_t override_count, struct error *err)
{
    *config = (struct config){0};
    struct settings settings = {.table = config_schema, .target = config, .arena = &config->arena};
    file = file ?: getenv_if_set("SANDQ_CONFIG");
    if (!read_defaults(&settings, err))
        return false;
    versions_note_defaults(config);
    if (file && !read_file(&settings, file, err))
        return false;
    if (!read_environment(&settings, err) ||
        !apply_overrides(&settings, overrides, override_count, err))
        return false;
    fill_automatic_values(config);
    index_languages(config);
    return environment_check(config, err) && versions_link(config, err) &&
           check_rows(config, err) && check_values(config, err) && check_ceilings(config, err) &&
           check_mcp_languages(config, err) && rules_check(&config->rules, err) &&
           blobs_config_check(&config->blobs, err) && judge0_config_check(&config->judge0, err) &&
           e2b_config_check(config, err) && access_prepare(config, err);
}

void config_free(struct config *config)
{
    arena_free(&config->arena);
}

size_t config_max_message(const struct config *config)
{
    return config->queue.max_message_mb * MIB;
}

const struct language *config_find_language(const struct config *config, const char *name,
                                            struct error *err)
{
    const struct language *found = name_map_find(&config->languages_by_name, name);
    if (found)
        return found;

    error_format(err, ERR_INVALID, "unknown language \"%.40s\"; use one of", name);
    for (size_t i = 0;
         i < config->languages.count && strlen(err->message) + 1 < sizeof err->message; i++) {
        const struct language *language = config->languages.items[i];
        error_suffix(err, "%s %s", i ? "," : "", language->name);
    }
    return NULL;
}
