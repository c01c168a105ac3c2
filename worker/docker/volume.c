#include "docker/volume.h"

#include "docker/labels.h"

bool docker_create_volume(struct docker *docker, const struct volume *volume,
                          const char *deployment, struct error *err)
{
    AUTO_JSON cJSON *body = cJSON_CreateObject();
    cJSON_AddStringToObject(body, "Name", volume->name);
    struct owner owner = {.deployment = deployment, .worker = volume->worker};
    cJSON *labels = labels_add(body, owner, volume->kind);
    cJSON_AddStringToObject(labels, NOTE_LABEL, volume->note);
    AUTO_FREE char *text = cJSON_PrintUnformatted(body);
    struct engine_request request = {
        .method = "POST", .path = "/volumes/create", .body = span_of(text)};
    return http_send(docker, &request, NULL, err);
}

static void visit_volume(const cJSON *volume, volume_visitor *visit, void *context)
{
    const cJSON *labels = cJSON_GetObjectItem(volume, "Labels");
    struct volume decoded = {
        .name = member_text(volume, "Name"),
        .worker = member_text(labels, WORKER_LABEL),
        .kind = member_text(labels, KIND_LABEL),
        .note = member_text(labels, NOTE_LABEL),
        .folder = member_text(volume, "Mountpoint"),
    };
    visit(context, &decoded);
}

bool docker_inspect_volume(struct docker *docker, const char *name, volume_visitor *visit,
                           void *context, struct error *err)
{
    char path[256];
    text_format(path, sizeof path, "/volumes/%s", name);
    struct engine_request request = {.method = "GET", .path = path};
    AUTO_JSON cJSON *volume = http_fetch_json(docker, &request, err);
    if (volume)
        visit_volume(volume, visit, context);
    return volume;
}

bool docker_list_volumes(struct docker *docker, const char *deployment, volume_visitor *visit,
                         void *context, struct error *err)
{
    AUTO_JSON cJSON *response = labels_fetch_owned(docker, "/volumes?", deployment, err);
    const cJSON *volumes = cJSON_GetObjectItem(response, "Volumes");
    const cJSON *volume = NULL;
    cJSON_ArrayForEach (volume, volumes)
        visit_volume(volume, visit, context);
    return response;
}

bool docker_remove_volume(struct docker *docker, const char *name, struct error *err)
{
    char path[256];
    text_format(path, sizeof path, "/volumes/%s", name);
    struct engine_request request = {.method = "DELETE", .path = path};
    if (http_send(docker, &request, NULL, err))
        return true;
    return err->code == ERR_NOT_FOUND;
}
