#include "docker/container.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "common/log.h"
#include "docker/labels.h"

enum { CPU_PERIOD_US = 100000, OPEN_FILES = 4096 };

static void add_texts(cJSON *object, const char *name, struct strings texts)
{
    cJSON *array = cJSON_AddArrayToObject(object, name);
    for (size_t i = 0; i < texts.count; i++)
        cJSON_AddItemToArray(array, cJSON_CreateString(texts.items[i]));
}

static void add_list_of_one(cJSON *object, const char *name, const char *text)
{
    add_texts(object, name, (struct strings){.items = &text, .count = 1});
}

static cJSON *append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

static void add_ulimit(cJSON *ulimits, const char *name, double value)
{
    cJSON *ulimit = append_object(ulimits);
    cJSON_AddStringToObject(ulimit, "Name", name);
    cJSON_AddNumberToObject(ulimit, "Soft", value);
    cJSON_AddNumberToObject(ulimit, "Hard", value);
}

/* What TCP keeps of a closed connection would reach the next job: its port, the other end's
 * round-trip time and window, and a Fast Open cookie. */
static void add_sysctls(cJSON *host_config)
{
    cJSON *sysctls = cJSON_AddObjectToObject(host_config, "Sysctls");
    cJSON_AddStringToObject(sysctls, "net.ipv4.tcp_max_tw_buckets", "0");
    cJSON_AddStringToObject(sysctls, "net.ipv4.tcp_no_metrics_save", "1");
    cJSON_AddStringToObject(sysctls, "net.ipv4.tcp_fastopen", "0");
}

static void add_isolation(cJSON *host_config, const char *network)
{
    cJSON_AddStringToObject(host_config, "NetworkMode", network);
    cJSON_AddStringToObject(host_config, "IpcMode", "private");
    cJSON_AddStringToObject(host_config, "CgroupnsMode", "private");
    cJSON_AddTrueToObject(host_config, "ReadonlyRootfs");
    cJSON_AddFalseToObject(host_config, "Init");
    add_list_of_one(host_config, "CapDrop", "ALL");
    const char *kept[] = {"SETUID", "SETGID"};
    add_texts(host_config, "CapAdd", (struct strings){.items = kept, .count = ARRAY_LEN(kept)});
    add_list_of_one(host_config, "SecurityOpt", "no-new-privileges");
    add_list_of_one(host_config, "ExtraHosts", "sandbox:127.0.0.1");
    cJSON_AddStringToObject(cJSON_AddObjectToObject(host_config, "LogConfig"), "Type", "none");
    if (strcmp(network, "host") != 0)
        add_sysctls(host_config);
}

static void add_size(cJSON *host_config, struct container_size size)
{
    cJSON_AddNumberToObject(host_config, "Memory", (double)(size.memory_mb * MIB));
    cJSON_AddNumberToObject(host_config, "MemorySwap", (double)(size.memory_mb * MIB));
    cJSON_AddNumberToObject(host_config, "PidsLimit", size.pids);
    /* Not NanoCpus, which the engine refuses above the machine's count. */
    cJSON_AddNumberToObject(host_config, "CpuPeriod", CPU_PERIOD_US);
    cJSON_AddNumberToObject(host_config, "CpuQuota", round(size.cpus * CPU_PERIOD_US));
}

static void add_gpus(cJSON *host_config, uint32_t count)
{
    cJSON *request = append_object(cJSON_AddArrayToObject(host_config, "DeviceRequests"));
    cJSON_AddNumberToObject(request, "Count", count);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(request, "Capabilities"),
                         cJSON_CreateStringArray((const char *[]){"gpu"}, 1));
}

static void add_limits(cJSON *host_config, const struct container_spec *spec)
{
    add_size(host_config, spec->size);
    if (spec->gpus)
        add_gpus(host_config, spec->gpus);
    /* Under cgroup v2 no number is sure to mean the default weight, and an update cannot unset one.
     * So all containers name the one that a session gets back. */
    cJSON_AddNumberToObject(host_config, "CpuShares",
                            spec->has_low_weight ? CPU_WEIGHT_LOW : CPU_WEIGHT_NORMAL);

    cJSON *ulimits = cJSON_AddArrayToObject(host_config, "Ulimits");
    add_ulimit(ulimits, "core", 0);
    add_ulimit(ulimits, "nofile", OPEN_FILES);
}

static void add_mounts(cJSON *host_config, const struct container_spec *spec)
{
    cJSON *tmpfs = cJSON_AddObjectToObject(host_config, "Tmpfs");
    for (size_t i = 0; i < spec->tmpfs_count; i++)
        cJSON_AddStringToObject(tmpfs, spec->tmpfs[i].path, spec->tmpfs[i].options);
    cJSON *mounts = cJSON_AddArrayToObject(host_config, "Mounts");
    for (size_t i = 0; i < spec->volume_count; i++) {
        cJSON *mount = append_object(mounts);
        const struct volume_mount *volume = &spec->volumes[i];
        cJSON_AddStringToObject(mount, "Type", volume->is_bound ? "bind" : "volume");
        cJSON_AddStringToObject(mount, "Source", volume->volume);
        cJSON_AddStringToObject(mount, "Target", volume->path);
        cJSON_AddBoolToObject(mount, "ReadOnly", !volume->writable);
        cJSON *options =
            cJSON_AddObjectToObject(mount, volume->is_bound ? "BindOptions" : "VolumeOptions");
        if (volume->is_bound) {
            /* What is mounted below it would stay writable. */
            cJSON_AddTrueToObject(options, "NonRecursive");
            continue;
        }
        if (volume->kind)
            labels_add(options, spec->owner, volume->kind);
        /* Or an image could put its own files into a volume that others trust. */
        cJSON_AddTrueToObject(options, "NoCopy");
    }
}

static cJSON *create_body(const struct container_spec *spec, const char *runtime)
{
    cJSON *body = cJSON_CreateObject();
    cJSON_AddStringToObject(body, "Image", spec->image);
    cJSON_AddStringToObject(body, "Hostname", "sandbox");
    cJSON_AddStringToObject(body, "User", "0:0");
    cJSON_AddStringToObject(body, "WorkingDir", "/");
    add_list_of_one(body, "Entrypoint", spec->program);
    add_list_of_one(cJSON_AddObjectToObject(body, "Healthcheck"), "Test", "NONE");
    add_texts(body, "Env", spec->env);
    /* With these, a worker's death closes init's input, and the container goes with it. */
    cJSON_AddTrueToObject(body, "OpenStdin");
    cJSON_AddTrueToObject(body, "StdinOnce");
    cJSON_AddBoolToObject(body, "NetworkDisabled", spec->offline_mode == OFFLINE_BY_RUNTIME);
    labels_add(body, spec->owner, NULL);

    cJSON *host_config = cJSON_AddObjectToObject(body, "HostConfig");
    cJSON_AddTrueToObject(host_config, "AutoRemove");
    if (*runtime)
        cJSON_AddStringToObject(host_config, "Runtime", runtime);
    add_isolation(host_config, spec->network ?: "none");
    add_limits(host_config, spec);
    add_mounts(host_config, spec);
    return body;
}

/* The engine gives its warnings only as text. One about anything else, such as IP forwarding, is
 * no reason to refuse jobs, and would come again with each container. */
static bool check_warning(const char *warning, struct error *err)
{
    static atomic_bool logged;
    if (strcasestr(warning, "platform"))
        return error_set(err, ERR_SYSTEM,
                         "Docker cannot run the image natively: %s. Use an image that is built for "
                         "the engine's architecture",
                         warning);
    if (strcasestr(warning, "discarded") || strcasestr(warning, "cgroup") ||
        strcasestr(warning, "does not support"))
        return error_set(err, ERR_SYSTEM,
                         "Docker cannot run the container as asked: %s. Turn on the memory, swap, "
                         "cpu and pids controllers on its host",
                         warning);
    if (!atomic_exchange(&logged, true))
        log_warn("Docker warns: %s", warning);
    return true;
}

static bool check_warnings(const cJSON *response, struct error *err)
{
    const cJSON *warning = NULL;
    cJSON_ArrayForEach (warning, cJSON_GetObjectItem(response, "Warnings"))
        if (!check_warning(cJSON_GetStringValue(warning) ?: "", err))
            return false;
    return true;
}

bool docker_create_with_id(struct docker *docker, const struct container_spec *spec,
                           char id[CONTAINER_NAME_SIZE], struct error *err)
{
    if (!docker_check_engine(docker, err))
        return false;
    char path[256];
    text_format(path, sizeof path, "/containers/create?name=%s", spec->name);
    AUTO_JSON cJSON *body = create_body(spec, http_config(docker)->runtime);
    AUTO_FREE char *text = cJSON_PrintUnformatted(body);
    struct engine_request request = {.method = "POST", .path = path, .body = span_of(text)};
    AUTO_JSON cJSON *response = http_fetch_json(docker, &request, err);
    if (!response)
        return false;
    text_format(id, CONTAINER_NAME_SIZE, "%s", member_text(response, "Id"));
    struct error refusal = {0};
    if (check_warnings(response, &refusal))
        return true;
    if (docker_remove(docker, id, err))
        *err = refusal;
    return false;
}

bool docker_create(struct docker *docker, const struct container_spec *spec, struct error *err)
{
    char id[CONTAINER_NAME_SIZE];
    return docker_create_with_id(docker, spec, id, err);
}

bool docker_find_id(struct docker *docker, const char *name, char id[CONTAINER_NAME_SIZE],
                    struct error *err)
{
    char path[256];
    text_format(path, sizeof path, "/containers/%s/json", name);
    struct engine_request request = {.method = "GET", .path = path};
    AUTO_JSON cJSON *found = http_fetch_json(docker, &request, err);
    text_format(id, CONTAINER_NAME_SIZE, "%s", member_text(found, "Id"));
    return found;
}

static bool call_container(struct docker *docker, const char *method, const char *name,
                           const char *action, struct error *err)
{
    char path[256];
    text_format(path, sizeof path, "/containers/%s%s", name, action);
    struct engine_request request = {.method = method, .path = path};
    return http_send(docker, &request, NULL, err);
}

bool docker_start(struct docker *docker, const char *name, struct error *err)
{
    return call_container(docker, "POST", name, "/start", err);
}

bool docker_resize(struct docker *docker, const char *name, struct container_size size,
                   struct error *err)
{
    char path[256];
    text_format(path, sizeof path, "/containers/%s/update", name);
    AUTO_JSON cJSON *body = cJSON_CreateObject();
    add_size(body, size);
    AUTO_FREE char *text = cJSON_PrintUnformatted(body);
    struct engine_request request = {.method = "POST", .path = path, .body = span_of(text)};
    return http_send(docker, &request, NULL, err);
}

bool docker_set_cpu_weight(struct docker *docker, const char *name, uint32_t weight,
                           struct error *err)
{
    char path[256];
    char body[64];
    text_format(path, sizeof path, "/containers/%s/update", name);
    text_format(body, sizeof body, "{\"CpuShares\":%d}", weight);
    struct engine_request request = {.method = "POST", .path = path, .body = span_of(body)};
    return http_send(docker, &request, NULL, err);
}

bool docker_remove(struct docker *docker, const char *name, struct error *err)
{
    struct error cause = {0};
    bool removed = call_container(docker, "DELETE", name, "?force=1&v=1", &cause);
    /* A conflict means that the engine is removing it already. */
    if (!removed && cause.code == ERR_CONFLICT)
        removed = call_container(docker, "POST", name, "/wait?condition=removed", &cause);
    if (removed || cause.code == ERR_NOT_FOUND)
        return true;
    *err = cause;
    return false;
}

bool docker_list(struct docker *docker, const char *deployment,
                 void (*visit)(void *context, const struct listed_container *container),
                 void *context, struct error *err)
{
    AUTO_JSON cJSON *list = labels_fetch_owned(docker, "/containers/json?all=1&", deployment, err);
    const cJSON *container = NULL;
    cJSON_ArrayForEach (container, list) {
        const char *name =
            cJSON_GetStringValue(cJSON_GetArrayItem(cJSON_GetObjectItem(container, "Names"), 0));
        if (!name || *name != '/')
            continue;
        const cJSON *labels = cJSON_GetObjectItem(container, "Labels");
        struct listed_container listed = {
            .id = member_text(container, "Id"),
            .name = name + 1,
            .owner = {.deployment = deployment,
                      .worker = member_text(labels, WORKER_LABEL),
                      .database = member_text(labels, DATABASE_LABEL)},
        };
        visit(context, &listed);
    }
    return list;
}

static void add_archive_path(struct buf *url, const char *name, const char *path)
{
    buf_printf(url, "/containers/%s/archive?path=", name);
    url_add_escaped(url, path);
}

bool docker_download(struct docker *docker, const char *name, const char *path, struct buf *tar,
                     struct error *err)
{
    AUTO_BUF struct buf url = {.max = 4 * KIB};
    add_archive_path(&url, name, path);
    struct engine_request request = {.method = "GET", .path = buf_text(&url)};
    return http_send(docker, &request, tar, err);
}

bool docker_upload(struct docker *docker, const char *name, const char *folder, struct span tar,
                   struct error *err)
{
    AUTO_BUF struct buf url = {.max = 4 * KIB};
    add_archive_path(&url, name, folder);
    struct engine_request upload = {.method = "PUT",
                                    .path = buf_text(&url),
                                    .body = tar,
                                    .header = "Content-Type: application/x-tar"};
    return http_send(docker, &upload, NULL, err);
}
