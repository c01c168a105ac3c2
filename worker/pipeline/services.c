#include "pipeline/services.h"

#include <string.h>

#include "common/log.h"
#include "sandbox/preloads.h"

bool runner_open(struct runner *runner, const struct config *config, struct owner owner,
                 struct db_pool *db, struct error *err)
{
    struct docker *docker = docker_open(&config->docker, err);
    *runner = (struct runner){config, .engine = {docker, .owner = owner, .config = config}};
    if (!docker || !docker_ping(docker, err))
        return false;
    runner->engine.volumes = volumes_create(docker, owner);
    runner->images = images_create(docker, config);
    runner->pool = pool_create(&runner->engine, &config->pool, config->worker.concurrency,
                               strcmp(owner.worker, NOT_A_WORKER) != 0);
    runner->cpu_queue = cpu_queue_create();
    runner->cache = cache_create(&runner->engine, db);
    runner->sessions = sessions_create(&runner->engine, db);
    runner->rulebook = rulebook_create(config);
    return true;
}

void runner_close(struct runner *runner)
{
    rulebook_free(runner->rulebook);
    cache_free(runner->cache);
    sessions_free(runner->sessions);
    cpu_queue_free(runner->cpu_queue);
    pool_destroy(runner->pool);
    images_free(runner->images);
    volumes_free(runner->engine.volumes);
    docker_close(runner->engine.docker);
    *runner = (struct runner){0};
}

/* An image may have the program itself, so it is no error if the tools' image is missing. */
static bool add_tool(const struct runner *runner, const struct language *language,
                     struct sandbox_spec *spec, struct error *err)
{
    struct image tools;
    if (!is_set(language->tools))
        return true;
    if (!images_find(runner->images, language->tools, &tools, err))
        return err->code == ERR_NOT_FOUND;
    if (strcmp(tools.id, spec->image.id) != 0)
        text_format(spec->tools_image_id, sizeof spec->tools_image_id, "%s", tools.id);
    return true;
}

bool runner_plan(const struct runner *runner, const struct job *job, struct sandbox_spec *spec,
                 struct error *err)
{
    struct image image;
    if (!images_find(runner->images, job->image ?: job->language->image, &image, err))
        return false;
    *spec = spec_create(&image, job->language, &job->limits, preloads_choose(job));
    return add_tool(runner, job->language, spec, err);
}

void runner_prepare(const struct runner *runner, bool report)
{
    const struct config *config = runner->config;
    for (size_t i = 0; i < config->languages.count; i++) {
        const struct language *language = config->languages.items[i];
        struct job plain = {.language = language, .code = span_of(""), .limits = config->limits};
        struct sandbox_spec spec;
        struct error err = {0};
        if (!runner_plan(runner, &plain, &spec, &err)) {
            if (report && !language->optional && err.code != ERR_CONFLICT)
                log_warn("%s jobs cannot run: %s", language->name, err.message);
            continue;
        }
        bool warms = config->pool.prewarm && !language->optional;
        for (size_t set = 0; warms && preloads_usual(&plain, set, &spec.preloads); set++)
            pool_warm(runner->pool, &spec);
    }
}
