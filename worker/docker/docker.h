/* A client of the Docker Engine API, with the calls about the engine itself and about images. One
 * handle serves any number of threads, and every call is bounded in time. ERR_UNAVAILABLE means
 * that the engine could not be reached. */
#pragma once

#include "common/buf.h"
#include "config/versions.h"

struct docker;

/* Borrows the settings. Makes no request yet. */
MUST_CHECK struct docker *docker_open(const struct docker_config *config, struct error *err);
void docker_close(struct docker *docker);

/* Fails, with ERR_UNAVAILABLE, for an engine that would ignore limits or cannot run init. It asks
 * only once, and again after the engine has been away. */
MUST_CHECK bool docker_check_engine(struct docker *docker, struct error *err);
/* Includes that check. */
MUST_CHECK bool docker_ping(struct docker *docker, struct error *err);
/* Such as "Docker 27.1.1, cgroup v2". */
MUST_CHECK bool docker_describe(struct docker *docker, struct buf *out, struct error *err);

/* Who gives a container with no network its loopback. The engine also writes its /etc/hosts. */
enum offline_mode { OFFLINE_UNKNOWN, OFFLINE_BY_ENGINE, OFFLINE_BY_RUNTIME };
/* The one that is safe on this engine, or OFFLINE_UNKNOWN on failure. */
MUST_CHECK enum offline_mode docker_offline_mode(struct docker *docker, struct error *err);

/* False if the engine does not say. */
bool docker_is_podman(struct docker *docker);

/* The memory of the engine's host, or 0 if it does not say. */
uint32_t docker_memory_mb(struct docker *docker);

enum { IMAGE_ID_SIZE = 72, IMAGE_FINGERPRINT_SIZE = 33 };

struct image {
    char id[IMAGE_ID_SIZE];
    /* Of its layers and environment. Unlike the id, it is the same in each of Docker's stores. */
    char fingerprint[IMAGE_FINGERPRINT_SIZE];
    /* Paths that the image declares as volumes, each ended by a NUL, then an empty one. */
    char volumes[512];
    char version_label[VERSION_SIZE]; /* What its recipe found, or empty. */
    char version_variables[256];      /* Its NAME_VERSION=VALUE entries, listed like the volumes. */
    bool has_own_tools;               /* Those of several languages, which one's would hide. */
};

/* ERR_NOT_FOUND if the engine does not have it. */
MUST_CHECK bool docker_inspect_image(struct docker *docker, const char *name, struct image *image,
                                     struct error *err);
/* `registry` may be NULL. Gives up soon after *stop becomes true. */
MUST_CHECK bool docker_pull(struct docker *docker, const char *name,
                            const struct image_registry *registry, const _Atomic bool *stop,
                            struct error *err);
