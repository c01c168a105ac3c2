/* Read-only volumes that bring sandq's own files into any image. Safe from any thread. */
#pragma once

#include "docker/container.h"

struct volumes;

/* Borrows the engine and the owner's strings. */
struct volumes *volumes_create(struct docker *docker, struct owner owner);
void volumes_free(struct volumes *volumes);

/* Each gives the name of a complete volume, filling it if need be. Names come from the content,
 * so the workers of an engine share them. */

/* init and the launchers. `image_id` is any image that the engine has. */
MUST_CHECK bool volumes_guest(struct volumes *volumes, const char *image_id,
                              char name[CONTAINER_NAME_SIZE], struct error *err);
/* A static program, or with a path that ends in "/." a folder's content, out of an image. */
MUST_CHECK bool volumes_tool(struct volumes *volumes, const char *image_id, const char *path,
                             char name[CONTAINER_NAME_SIZE], struct error *err);

/* Filling takes a container, which belongs to no pool. */
bool volumes_is_filling(struct volumes *volumes);

/* Checks again at the next use: `docker volume prune` may have taken them. */
void volumes_doubt(struct volumes *volumes);
