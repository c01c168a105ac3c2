/* The engine's calls about containers, by name or by id. Names must need no escaping in a URL. */
#pragma once

#include "docker/docker.h"

enum { CONTAINER_NAME_SIZE = 96 };

struct tmpfs_mount {
    const char *path;
    char options[96];
};

struct volume_mount {
    const char *volume, *path;
    bool writable;
    bool is_bound;    /* `volume` is a path on the engine's host. */
    const char *kind; /* If set, a volume that this creates is labelled with it and the owner. */
};

/* Whose a container is. */
struct owner {
    const char *deployment, *worker;
    const char *database; /* Which copy of the deployment's database, or NULL. */
};

/* The limits that can change while a container runs. */
struct container_size {
    uint32_t memory_mb, pids;
    double cpus;
};

/* What differs between containers. Every one gets the isolation that container.c sets. */
struct container_spec {
    const char *name, *image, *program;
    struct owner owner;
    struct strings env;
    const char *network; /* NULL for none. */
    enum offline_mode offline_mode;
    struct container_size size;
    uint32_t gpus;
    bool has_low_weight;
    const struct tmpfs_mount *tmpfs;
    size_t tmpfs_count;
    const struct volume_mount *volumes;
    size_t volume_count;
};

/* ERR_CONFLICT if the name is taken. A limit that the engine cannot enforce is an error. */
MUST_CHECK bool docker_create(struct docker *docker, const struct container_spec *spec,
                              struct error *err);
/* The same. A name can pass to another container at any moment, but an id never does. */
MUST_CHECK bool docker_create_with_id(struct docker *docker, const struct container_spec *spec,
                                      char id[CONTAINER_NAME_SIZE], struct error *err);
/* ERR_NOT_FOUND if no container has the name. */
MUST_CHECK bool docker_find_id(struct docker *docker, const char *name,
                               char id[CONTAINER_NAME_SIZE], struct error *err);
MUST_CHECK bool docker_start(struct docker *docker, const char *name, struct error *err);
MUST_CHECK bool docker_resize(struct docker *docker, const char *name, struct container_size size,
                              struct error *err);

/* Its part of the CPUs while they are contended, in the engine's units. */
enum cpu_weight { CPU_WEIGHT_LOWEST = 2, CPU_WEIGHT_LOW = 128, CPU_WEIGHT_NORMAL = 1024 };
MUST_CHECK bool docker_set_cpu_weight(struct docker *docker, const char *name, uint32_t weight,
                                      struct error *err);

/* Kills it, and returns once it is gone. Close its attach stream first, or this may hang. */
MUST_CHECK bool docker_remove(struct docker *docker, const char *name, struct error *err);

struct listed_container {
    const char *id, *name;
    struct owner owner; /* With "" for a label that it lacks. */
};
/* Calls `visit` for each of the deployment's containers, running or not. */
MUST_CHECK bool docker_list(struct docker *docker, const char *deployment,
                            void (*visit)(void *context, const struct listed_container *container),
                            void *context, struct error *err);

/* Files as tar archives. These work on a container that has never started. */
MUST_CHECK bool docker_download(struct docker *docker, const char *name, const char *path,
                                struct buf *tar, struct error *err);
MUST_CHECK bool docker_upload(struct docker *docker, const char *name, const char *folder,
                              struct span tar, struct error *err);
