/* Inspects and pulls images. docker.h declares the calls. */
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "docker/http.h"
#include "job/path.h"

enum { PULL_TIMEOUT_S = 1200 };

static void take_fingerprint(const cJSON *found, struct image *image)
{
    const cJSON *lists[] = {cJSON_GetObjectItem(cJSON_GetObjectItem(found, "RootFS"), "Layers"),
                            cJSON_GetObjectItem(cJSON_GetObjectItem(found, "Config"), "Env")};
    struct sha256 *hash = sha256_begin();
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        const cJSON *item = NULL;
        cJSON_ArrayForEach (item, lists[i])
            sha256_add_piece(hash, span_of(cJSON_GetStringValue(item) ?: ""));
    }
    char digits[SHA256_HEX_SIZE];
    sha256_end_hex(hash, digits);
    text_format(image->fingerprint, sizeof image->fingerprint, "%s", digits);
}

static void take_versions(const cJSON *found, struct image *image)
{
    const cJSON *settings = cJSON_GetObjectItem(found, "Config");
    const cJSON *labels = cJSON_GetObjectItem(settings, "Labels");
    image->has_own_tools = strcmp(member_text(labels, "sandq.tools"), "own") == 0;
    const char *label = member_text(labels, "sandq.version");
    if (version_is_valid(label))
        text_format(image->version_label, sizeof image->version_label, "%s", label);
    size_t used = 0;
    const cJSON *variable = NULL;
    cJSON_ArrayForEach (variable, cJSON_GetObjectItem(settings, "Env")) {
        const char *entry = cJSON_GetStringValue(variable) ?: "";
        size_t size = strlen(entry) + 1;
        if (strstr(entry, "_VERSION=") && size < sizeof image->version_variables - used) {
            memcpy(image->version_variables + used, entry, size);
            used += size;
        }
    }
}

bool docker_inspect_image(struct docker *docker, const char *name, struct image *image,
                          struct error *err)
{
    if (!path_check_image_name(name, err))
        return false;
    AUTO_BUF struct buf path = {.max = 4 * KIB};
    buf_add_text(&path, "/images/");
    url_add_escaped(&path, name);
    buf_add_text(&path, "/json");
    struct engine_request request = {.method = "GET", .path = buf_text(&path)};
    AUTO_JSON cJSON *found = http_fetch_json(docker, &request, err);
    if (!found)
        return false;

    *image = (struct image){0};
    text_format(image->id, sizeof image->id, "%s", member_text(found, "Id"));
    take_fingerprint(found, image);
    take_versions(found, image);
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

static void add_credentials(struct buf *header, const struct image_registry *registry)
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
    for (char *at = strpbrk(header->data, "+/"); at; at = strpbrk(at, "+/"))
        *at = *at == '+' ? '-' : '_';
}

/* Older engines give only "error", and newer ones may give only "errorDetail". */
static bool check_report(struct span line, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct span report = {0};
    struct error ignored = {0};
    if (!json_check(line, &report, &ignored))
        return true; /* The first line that was kept may lack its start. */
    struct span detail = json_get(json_get(report, "errorDetail"), "message");
    struct span message = json_string(detail.data ? detail : json_get(report, "error"), &arena);
    if (message.len)
        return error_set(err, ERR_SYSTEM, "%s", message.data);
    return true;
}

/* A pull can fail inside a 200; then one of its last lines says why. */
static bool check_progress(const struct buf *progress, struct error *err)
{
    for (const char *line = buf_text(progress); *line; line += strspn(line, "\n")) {
        size_t len = strcspn(line, "\n");
        if (!check_report((struct span){line, len}, err))
            return false;
        line += len;
    }
    return true;
}

bool docker_pull(struct docker *docker, const char *name, const struct image_registry *registry,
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
    struct engine_request pull = {.method = "POST",
                                  .path = buf_text(&path),
                                  .header = header.data,
                                  .timeout_s = PULL_TIMEOUT_S,
                                  .keep_only_end = true,
                                  .stop = stop};
    if (!http_send(docker, &pull, &progress, err) || !check_progress(&progress, err))
        return false;
    struct image image;
    if (!docker_inspect_image(docker, name, &image, err))
        return error_wrap(err, "the pull ended without it");
    return true;
}
