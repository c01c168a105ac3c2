/* Fills the read-only volumes that bring sandq's own files into any image. Safe from any thread. */
#pragma once

#include "docker/container.h"

struct guest_volumes;

/* Borrows `docker` and the owner's strings. */
struct guest_volumes *guest_volumes_create(struct docker *docker, struct owner owner);
void guest_volumes_free(struct guest_volumes *volumes);

/* Each gives the name of a complete volume, filling it if need be. Names come from the content,
 * so the workers of an engine share them. */

/* init and the launchers. `image_id` is any image that the engine has. */
MUST_CHECK bool guest_volumes_for_init(struct guest_volumes *volumes, const char *image_id,
                                       char name[CONTAINER_NAME_SIZE], struct error *err);
/* A static program, or with a path that ends in "/." a folder's content, out of an image. */
MUST_CHECK bool guest_volumes_for_tool(struct guest_volumes *volumes, const char *image_id,
                                       const char *path, char name[CONTAINER_NAME_SIZE],
                                       struct error *err);

/* Filling takes a container, which belongs to no pool. */
bool guest_volumes_is_filling(struct guest_volumes *volumes);

/* Checks again at the next use: `docker volume prune` may have taken them. */
void guest_volumes_recheck(struct guest_volumes *volumes);
