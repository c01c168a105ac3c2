#include "docker/context.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/buf.h"
#include "common/json.h"

#define USUAL_HOST "unix:///var/run/docker.sock"

/* Absent if the file is missing or is not JSON. */
static struct span read_json(const char *path, struct buf *text)
{
    struct span value = {0};
    struct error ignored = {0};
    if (buf_read_file(text, path) && json_check(buf_span(text), &value, &ignored))
        return value;
    return (struct span){0};
}

static const char *current_context(const char *folder, struct arena *arena)
{
    const char *chosen = getenv("DOCKER_CONTEXT");
    if (is_set(chosen))
        return chosen;
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/config.json", folder);
    AUTO_BUF struct buf text = {.max = 4 * MIB};
    return json_string(json_get(read_json(path, &text), "currentContext"), arena).data;
}

/* The `docker` command keeps each context in folders named by the hash of its name. */
static bool read_context(const char *folder, const char *name, struct docker_address *address,
                         struct error *err)
{
    char hash[SHA256_HEX_SIZE];
    char path[PATH_MAX];
    sha256_hex(span_of(name), hash);
    text_format(path, sizeof path, "%s/contexts/meta/%s/meta.json", folder, hash);
    AUTO_BUF struct buf text = {.max = MIB};
    AUTO_ARENA struct arena arena = {0};
    struct span endpoint = json_get(json_get(read_json(path, &text), "Endpoints"), "docker");
    const char *host = json_string(json_get(endpoint, "Host"), &arena).data;
    if (!is_set(host))
        return error_set(err, ERR_INVALID,
                         "cannot read the Docker context \"%s\" in %s: choose another with `docker "
                         "context use`, or set DOCKER_HOST",
                         name, folder);
    text_format(address->host, sizeof address->host, "%s", host);
    text_format(path, sizeof path, "%s/contexts/tls/%s/docker", folder, hash);
    if (access(path, F_OK) == 0)
        text_format(address->cert_path, sizeof address->cert_path, "%s", path);
    return true;
}

static bool follow_context(struct docker_address *address, struct error *err)
{
    char in_home[PATH_MAX];
    text_format(in_home, sizeof in_home, "%s/.docker", getenv("HOME") ?: "");
    const char *chosen = getenv("DOCKER_CONFIG");
    const char *folder = is_set(chosen) ? chosen : in_home;
    AUTO_ARENA struct arena arena = {0};
    const char *name = current_context(folder, &arena);
    if (is_set(name) && strcmp(name, "default") != 0)
        return read_context(folder, name, address, err);
    text_format(address->host, sizeof address->host, USUAL_HOST);
    return true;
}

bool docker_find_address(const struct docker_config *config, struct docker_address *address,
                         struct error *err)
{
    text_format(address->host, sizeof address->host, "%s", config->host);
    text_format(address->cert_path, sizeof address->cert_path, "%s", config->cert_path);
    if (*address->host)
        return true;
    return follow_context(address, err);
}
