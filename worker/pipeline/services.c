#include "pipeline/services.h"

#include <string.h>

#include "common/log.h"
#include "sandbox/preloads.h"

bool services_open(struct services *services, const struct config *config, struct owner owner,
                   struct db_pool *db, struct error *err)
{
    struct docker *docker = docker_open(&config->docker, err);
    *services = (struct services){.config = config,
                                  .host = {.docker = docker, .owner = owner, .config = config}};
    if (!docker || !docker_ping(docker, err))
        return false;
    services->host.volumes = guest_volumes_create(docker, owner);
    services->images = images_create(docker, config);
    services->pool = pool_create(&services->host, &config->pool, config->worker.concurrency,
                                 strcmp(owner.worker, NOT_A_WORKER) != 0);
    services->cpu_queue = cpu_queue_create();
    services->cache = package_cache_create(&services->host, db);
    services->sessions = session_registry_create(&services->host, db);
    services->rules = compiled_rules_create(config);
    return true;
}

void services_close(struct services *services)
{
    compiled_rules_free(services->rules);
    package_cache_free(services->cache);
    session_registry_free(services->sessions);
    cpu_queue_free(services->cpu_queue);
    pool_destroy(services->pool);
    images_free(services->images);
    guest_volumes_free(services->host.volumes);
    docker_close(services->host.docker);
    *services = (struct services){0};
}

/* An image may have the program itself, so it is no error if the tools' image is missing. */
static bool add_tool(const struct services *services, const struct language *language,
                     struct sandbox_spec *spec, struct error *err)
{
    struct image tools;
    if (!is_set(language->tools))
        return true;
    if (!images_find(services->images, language->tools, &tools, err))
        return err->code == ERR_NOT_FOUND;
    if (strcmp(tools.id, spec->image.id) != 0)
        text_format(spec->tools_image_id, sizeof spec->tools_image_id, "%s", tools.id);
    return true;
}

bool services_plan(const struct services *services, const struct job *job,
                   struct sandbox_spec *spec, struct error *err)
{
    struct image image;
    if (!images_find(services->images, job->image ?: job->language->image, &image, err))
        return false;
    *spec = spec_create(&image, job->language, &job->limits, preloads_choose(job));
    return add_tool(services, job->language, spec, err);
}

void services_prepare(const struct services *services, bool report)
{
    const struct config *config = services->config;
    for (size_t i = 0; i < config->languages.count; i++) {
        const struct language *language = config->languages.items[i];
        struct job plain = {.language = language, .code = span_of(""), .limits = config->limits};
        struct sandbox_spec spec;
        struct error err = {0};
        if (!services_plan(services, &plain, &spec, &err)) {
            if (report && !language->optional && err.code != ERR_CONFLICT)
                log_warn("%s jobs cannot run: %s", language->name, err.message);
            continue;
        }
        bool warms = config->pool.prewarm && !language->optional;
        for (size_t set = 0; warms && preloads_to_warm(&plain, set, &spec.preloads); set++)
            pool_warm(services->pool, &spec);
    }
}
