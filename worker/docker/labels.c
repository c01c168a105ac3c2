#include "docker/labels.h"

cJSON *labels_add(cJSON *object, struct owner owner, const char *kind)
{
    cJSON *labels = cJSON_AddObjectToObject(object, "Labels");
    cJSON_AddStringToObject(labels, DEPLOYMENT_LABEL, owner.deployment);
    cJSON_AddStringToObject(labels, WORKER_LABEL, owner.worker);
    if (owner.database)
        cJSON_AddStringToObject(labels, DATABASE_LABEL, owner.database);
    if (kind)
        cJSON_AddStringToObject(labels, KIND_LABEL, kind);
    return labels;
}

cJSON *labels_fetch_owned(struct docker *docker, const char *path, const char *deployment,
                          struct error *err)
{
    char filter[256];
    text_format(filter, sizeof filter, "{\"label\":[\"" DEPLOYMENT_LABEL "=%s\"]}", deployment);
    AUTO_BUF struct buf url = {.max = KIB};
    buf_printf(&url, "%sfilters=", path);
    url_add_escaped(&url, filter);
    struct engine_request request = {.method = "GET", .path = buf_text(&url)};
    return http_fetch_json(docker, &request, err);
}
