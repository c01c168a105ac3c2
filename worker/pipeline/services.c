#include "pipeline/services.h"

#include <string.h>

#include "common/log.h"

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
    services->image_builds = image_builds_create(config, services->images);
    bool is_worker = strcmp(owner.worker, NOT_A_WORKER) != 0;
    services->pool =
        pool_create(&services->host, &config->pool, config->worker.concurrency, is_worker);
    services->cpu_queue = cpu_queue_create();
    if (is_worker && config->pool.max_learned)
        services->learner = learner_create(config, services->pool, services->cpu_queue);
    services->compile_cache = compile_cache_create(config->compile.cache_mb * MIB);
    services->cache = package_cache_create(&services->host, services->pool, db);
    services->blobs = blob_store_create(config, db);
    services->sessions = session_registry_create(&services->host, services->pool, db,
                                                 is_worker ? services->blobs : NULL);
    if (is_worker)
        services->session_saver = session_saver_start(services->sessions);
    services->session_watcher = session_watcher_start(services->sessions);
    services->spares =
        spares_create(&services->host, services->pool, services->cache,
                      is_worker && config->pool.prewarm && config->sessions.max_spares &&
                          config->sessions.max_sessions);
    services->rules = compiled_rules_create(config);
    services->blob_cache = blob_cache_create(services->blobs);
    if (is_worker && !blobs_can_use_cache_folder(&config->blobs))
        log_warn("cannot write to %s, so large result files are omitted, and jobs that name blobs "
                 "fail; see blobs.cache_folder",
                 blobs_cache_folder(&config->blobs));
    return true;
}

void services_close(struct services *services)
{
    session_saver_stop(services->session_saver);
    blob_cache_free(services->blob_cache);
    blob_store_free(services->blobs);
    compiled_rules_free(services->rules);
    compile_cache_free(services->compile_cache);
    spares_free(services->spares);
    package_cache_stop(services->cache);
    session_watcher_stop(services->session_watcher);
    session_registry_free(services->sessions);
    package_cache_free(services->cache);
    learner_free(services->learner);
    cpu_queue_free(services->cpu_queue);
    pool_destroy(services->pool);
    image_builds_free(services->image_builds);
    images_free(services->images);
    guest_volumes_free(services->host.volumes);
    docker_close(services->host.docker);
    *services = (struct services){0};
}
