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
    return http_send(docker,
                     &(struct engine_request){"POST", "/volumes/create", .body = span_of(text)},
                     NULL, err);
}

static void show(const cJSON *volume, volume_visitor *visit, void *context)
{
    const cJSON *labels = cJSON_GetObjectItem(volume, "Labels");
    visit(context,
          &(struct volume){member_text(volume, "Name"), member_text(labels, WORKER_LABEL),
                           member_text(labels, KIND_LABEL), member_text(labels, NOTE_LABEL),
                           member_text(volume, "Mountpoint")});
}

bool docker_inspect_volume(struct docker *docker, const char *name, volume_visitor *visit,
                           void *context, struct error *err)
{
    char path[256];
    text_format(path, sizeof path, "/volumes/%s", name);
    AUTO_JSON cJSON *volume =
        http_fetch_json(docker, &(struct engine_request){"GET", .path = path}, err);
    if (volume)
        show(volume, visit, context);
    return volume;
}

bool docker_list_volumes(struct docker *docker, const char *deployment, volume_visitor *visit,
                         void *context, struct error *err)
{
    AUTO_JSON cJSON *answer = labels_fetch_owned(docker, "/volumes?", deployment, err);
    const cJSON *volumes = cJSON_GetObjectItem(answer, "Volumes");
    const cJSON *volume = NULL;
    cJSON_ArrayForEach (volume, volumes)
        show(volume, visit, context);
    return answer;
}

bool docker_remove_volume(struct docker *docker, const char *name, struct error *err)
{
    char path[256];
    text_format(path, sizeof path, "/volumes/%s", name);
    return http_send(docker, &(struct engine_request){"DELETE", .path = path}, NULL, err) ||
           err->code == ERR_NOT_FOUND;
}
