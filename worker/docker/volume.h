/* The engine's calls about volumes, by name. Names must need no escaping in a URL. */
#pragma once

#include "docker/container.h"

/* Its labels are "" where it has none. */
struct volume {
    const char *name, *worker, *kind, *note;
    const char *folder; /* On the engine's host, and of its choosing. */
};
typedef void volume_visitor(void *context, const struct volume *volume);

/* Does nothing if there is one of that name. */
MUST_CHECK bool docker_create_volume(struct docker *docker, const struct volume *volume,
                                     const char *deployment, struct error *err);
/* ERR_NOT_FOUND if there is none. */
MUST_CHECK bool docker_inspect_volume(struct docker *docker, const char *name,
                                      volume_visitor *visit, void *context, struct error *err);
MUST_CHECK bool docker_list_volumes(struct docker *docker, const char *deployment,
                                    volume_visitor *visit, void *context, struct error *err);
/* ERR_CONFLICT while a container has it. One that is not there counts as removed. */
MUST_CHECK bool docker_remove_volume(struct docker *docker, const char *name, struct error *err);
