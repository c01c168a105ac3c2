#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "docker/http.h"
#include "job/path.h"

enum { PULL_TIMEOUT_S = 1200 };

bool docker_inspect_image(struct docker *docker, const char *name, struct image *image,
                          struct error *err)
{
    if (!path_check_image_name(name, err))
        return false;
    AUTO_BUF struct buf path = {.max = 4 * KIB};
    buf_add_text(&path, "/images/");
    url_add_escaped(&path, name);
    buf_add_text(&path, "/json");
    AUTO_JSON cJSON *found =
        http_fetch_json(docker, &(struct request){"GET", .path = buf_text(&path)}, err);
    if (!found)
        return false;

    *image = (struct image){0};
    text_format(image->id, sizeof image->id, "%s", member_text(found, "Id"));
    size_t used = 0;
    const cJSON *volume = NULL;
    cJSON_ArrayForEach (volume,
                        cJSON_GetObjectItem(cJSON_GetObjectItem(found, "Config"), "Volumes")) {
        if (!text_format(image->volumes + used, sizeof image->volumes - 1 - used, "%s",
                         volume->string))
            return error_set(err, ERR_INVALID, "it declares too many volumes");
        used += strlen(volume->string) + 1;
    }
    return true;
}

static void add_credentials(struct buf *header, const struct registry *registry)
{
    AUTO_BUF struct buf json = {.max = 64 * KIB};
    json_open_object(&json, NULL);
    json_put_text(&json, "serveraddress", registry->server);
    json_put_text(&json, "username", registry->username);
    json_put_text(&json, "password", registry->password);
    json_close_object(&json);
    buf_add_text(header, "X-Registry-Auth: ");
    base64_add(header, buf_span(&json));
    /* The engine wants the alphabet for URLs. */
    for (char *at = header->data; (at = strpbrk(at, "+/"));)
        *at = *at == '+' ? '-' : '_';
}

/* A pull can fail inside a 200; then its last line says why. */
static bool check_progress(const struct buf *progress, struct error *err)
{
    const char *line = strstr(buf_text(progress), "{\"errorDetail\"");
    if (!line)
        return true;
    AUTO_ARENA struct arena arena = {0};
    struct span report = {0};
    if (!json_check((struct span){line, strcspn(line, "\n")}, &report, err))
        return error_wrap(err, "Docker's report");
    struct span message = json_string(json_get(json_get(report, "errorDetail"), "message"), &arena);
    return error_set(err, ERR_SYSTEM, "%s", message.data ?: line);
}

bool docker_pull(struct docker *docker, const char *name, const struct registry *registry,
                 const _Atomic bool *stop, struct error *err)
{
    AUTO_BUF struct buf path = {.max = 4 * KIB};
    buf_add_text(&path, "/images/create?fromImage=");
    url_add_escaped(&path, name);
    if (!strchr(strrchr(name, '/') ?: name, ':'))
        buf_add_text(&path, "&tag=latest"); /* With no tag, the engine pulls them all. */

    AUTO_BUF struct buf header = {.max = 128 * KIB};
    if (registry)
        add_credentials(&header, registry);
    AUTO_BUF struct buf progress = {.max = 32 * KIB};
    struct request pull = {"POST",
                           buf_text(&path),
                           .header = header.data,
                           .timeout_s = PULL_TIMEOUT_S,
                           .keep_only_end = true,
                           .stop = stop};
    return http_send(docker, &pull, &progress, err) && check_progress(&progress, err);
}
