/* Labels sandq's containers and volumes, and lists them by label. It is for this folder alone. */
#pragma once

#include "docker/container.h"
#include "docker/http.h"

#define DEPLOYMENT_LABEL "sandq.deployment"
#define DATABASE_LABEL "sandq.database"
#define WORKER_LABEL "sandq.worker"
#define KIND_LABEL "sandq.kind"
#define NOTE_LABEL "sandq.note"

/* Adds "Labels" to the object, and returns them. `kind` may be NULL. */
cJSON *labels_add(cJSON *object, struct owner owner, const char *kind);
/* Lists what the deployment has at `path`, which must end ready for a further parameter. */
MUST_CHECK cJSON *labels_fetch_owned(struct docker *docker, const char *path,
                                     const char *deployment, struct error *err);
