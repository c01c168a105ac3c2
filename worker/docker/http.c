#include "docker/http.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/thread.h"
#include "docker/context.h"

/* Engines differ in the oldest version that they accept, so the version is negotiated. Before
 * raising this, read the API's changelog for the calls that this folder makes. */
enum { NEWEST_API_MINOR = 56, CONNECT_TIMEOUT_S = 5 };

struct docker {
    const struct docker_config *config;
    struct docker_address address;
    const char *socket_path; /* NULL for TCP. */
    char base_url[300];
    atomic_int api_minor; /* 0 until known. */
    atomic_uint traits;
};

static bool check_scheme(const struct docker_config *config, const char *host, struct error *err)
{
    if (starts_with(host, "unix://") || starts_with(host, "tcp://"))
        return true;
    return error_set(err, ERR_INVALID,
                     "cannot use the Docker host \"%s\"%s: set DOCKER_HOST to unix://PATH or "
                     "tcp://HOST:PORT",
                     host, *config->host ? "" : " of the current Docker context");
}

static void set_base_url(struct docker *docker)
{
    const char *address = strstr(docker->address.host, "//") + 2;
    if (starts_with(docker->address.host, "unix://")) {
        docker->socket_path = address;
        text_format(docker->base_url, sizeof docker->base_url, "http://localhost");
        return;
    }
    bool tls = *docker->address.cert_path;
    const char *default_port = tls ? ":2376" : ":2375";
    bool has_port = strchr(strchr(address, ']') ?: address, ':');
    text_format(docker->base_url, sizeof docker->base_url, "%s://%.*s%s", tls ? "https" : "http",
                (int)strcspn(address, "/"), address, has_port ? "" : default_port);
}

struct docker *docker_open(const struct docker_config *config, struct error *err)
{
    struct docker *docker = must_alloc(sizeof *docker);
    if (!docker_find_address(config, &docker->address, err) ||
        !check_scheme(config, docker->address.host, err)) {
        free(docker);
        return NULL;
    }
    curl_global_init(CURL_GLOBAL_DEFAULT);
    docker->config = config;
    set_base_url(docker);
    return docker;
}

void docker_close(struct docker *docker)
{
    if (docker)
        curl_global_cleanup();
    free(docker);
}

const struct docker_config *http_config(const struct docker *docker)
{
    return docker->config;
}

_Atomic unsigned *http_known_traits(struct docker *docker)
{
    return &docker->traits;
}

static void use_certificates(CURL *curl, const char *folder)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/ca.pem", folder);
    curl_easy_setopt(curl, CURLOPT_CAINFO, path);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    text_format(path, sizeof path, "%s/cert.pem", folder);
    if (access(path, F_OK) != 0)
        return;
    curl_easy_setopt(curl, CURLOPT_SSLCERT, path);
    text_format(path, sizeof path, "%s/key.pem", folder);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, path);
}

static CURL *new_handle(const struct docker *docker, const char *version, const char *path)
{
    CURL *curl = curl_easy_init();
    AUTO_BUF struct buf url = {.max = 8 * KIB};
    buf_printf(&url, "%s%s%s", docker->base_url, version, path);
    curl_easy_setopt(curl, CURLOPT_URL, buf_text(&url));
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, docker->socket_path);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, docker->socket_path ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    /* HTTP/2 cannot be upgraded to an attach stream. */
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    if (starts_with(docker->base_url, "https"))
        use_certificates(curl, docker->address.cert_path);
    return curl;
}

static bool explain_no_response(const struct docker *docker, CURL *curl, CURLcode code,
                                const char *detail, struct error *err)
{
    long os_error = 0;
    curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &os_error);
    const char *cause = *detail ? detail : curl_easy_strerror(code);
    if (code == CURLE_COULDNT_CONNECT && os_error)
        cause = strerrordesc_np((int)os_error);
    curl_off_t connected_us = 0;
    curl_easy_getinfo(curl, CURLINFO_PRETRANSFER_TIME_T, &connected_us);
    if (code == CURLE_OPERATION_TIMEDOUT && connected_us)
        return error_set(err, ERR_UNAVAILABLE,
                         "Docker at %s did not answer in time: %s. If `docker rm` hangs too, "
                         "restart Docker",
                         docker->address.host, cause);
    return error_set(err, ERR_UNAVAILABLE,
                     "cannot reach Docker at %s: %s. Start Docker, check that this user may use it "
                     "(`docker ps`), or set DOCKER_HOST",
                     docker->address.host, cause);
}

static bool perform(struct docker *docker, CURL *curl, struct error *err)
{
    char detail[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    if (code == CURLE_OK)
        return true;
    if (code == CURLE_WRITE_ERROR)
        return error_set(err, ERR_SYSTEM, "Docker's answer is too large");
    /* It may come back upgraded. */
    docker->api_minor = 0;
    docker->traits = 0;
    return explain_no_response(docker, curl, code, detail, err);
}

struct body_receiver {
    const struct engine_request *request;
    struct buf *response;
};

static size_t receive_body(char *bytes, size_t size, size_t count, void *argument)
{
    const struct body_receiver *receiver = argument;
    if (receiver->request->keep_only_end)
        buf_add_rolling(receiver->response, (struct span){bytes, size * count});
    else if (!buf_add(receiver->response, bytes, size * count))
        return 0;
    return size * count;
}

static size_t receive_header(char *bytes, size_t size, size_t count, void *argument)
{
    static const char name[] = "api-version: 1.";
    struct docker *docker = argument;
    char line[32];
    text_format(line, sizeof line, "%.*s", (int)(size * count), bytes);
    if (strncasecmp(line, name, sizeof name - 1) == 0)
        docker->api_minor = (int)MIN(strtol(line + sizeof name - 1, NULL, 10), NEWEST_API_MINOR);
    return size * count;
}

static int check_stop(void *stop, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a;
    (void)b;
    (void)c;
    (void)d;
    return *(const _Atomic bool *)stop;
}

static cJSON *parse(struct span text)
{
    /* cJSON records its last error in a global. */
    static pthread_mutex_t parser = PTHREAD_MUTEX_INITIALIZER;
    HOLD(&parser);
    return cJSON_ParseWithLength(text.data, text.len);
}

static enum error_code code_for_status(long status)
{
    if (status == 404)
        return ERR_NOT_FOUND;
    if (status == 409)
        return ERR_CONFLICT;
    return status > 501 ? ERR_UNAVAILABLE : ERR_SYSTEM;
}

static bool check_status(CURL *curl, const struct buf *response, struct error *err)
{
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (status < 400)
        return true;
    AUTO_JSON cJSON *body = parse(buf_span(response));
    return error_set(err, code_for_status(status), "Docker answered %ld: %s", status,
                     body ? member_text(body, "message") : buf_text(response));
}

static struct curl_slist *set_request(CURL *curl, const struct engine_request *request)
{
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    headers = curl_slist_append(headers, request->header ?: "Content-Type: application/json");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, request->timeout_s ?: (long)REQUEST_TIMEOUT_S);
    if (request->method[0] == 'P') { /* POST or PUT */
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.data ?: "");
    }
    if (request->stop) {
        curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_stop);
        curl_easy_setopt(curl, CURLOPT_XFERINFODATA, request->stop);
        curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    }
    return headers;
}

static bool negotiate(struct docker *docker, char version[16], struct error *err)
{
    if (docker->api_minor == 0 && !http_ping(docker, err))
        return false;
    text_format(version, 16, "/v1.%d", atomic_load(&docker->api_minor) ?: NEWEST_API_MINOR);
    return true;
}

bool http_send(struct docker *docker, const struct engine_request *request, struct buf *response,
               struct error *err)
{
    char version[16] = "";
    if (!request->unversioned && !negotiate(docker, version, err))
        return false;
    AUTO_BUF struct buf discarded = {.max = MIB};
    struct body_receiver receiver = {.request = request, .response = response ?: &discarded};
    CURL *curl = new_handle(docker, version, request->path);
    struct curl_slist *headers = set_request(curl, request);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, docker);
    bool ok = perform(docker, curl, err) && check_status(curl, receiver.response, err);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    return ok;
}

cJSON *http_fetch_json(struct docker *docker, const struct engine_request *request,
                       struct error *err)
{
    AUTO_BUF struct buf response = {.max = 32 * MIB};
    if (!http_send(docker, request, &response, err))
        return NULL;
    cJSON *json = parse(buf_span(&response));
    if (!json)
        error_format(err, ERR_SYSTEM, "Docker's answer to %s is not JSON", request->path);
    return json;
}

CURL *http_connect(struct docker *docker, char version[16], struct error *err)
{
    if (!negotiate(docker, version, err))
        return NULL;
    CURL *curl = new_handle(docker, "", "/");
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    if (perform(docker, curl, err))
        return curl;
    curl_easy_cleanup(curl);
    return NULL;
}

bool http_ping(struct docker *docker, struct error *err)
{
    struct engine_request ping = {
        .method = "GET", .path = "/_ping", .timeout_s = CONNECT_TIMEOUT_S, .unversioned = true};
    return http_send(docker, &ping, NULL, err);
}

void url_add_escaped(struct buf *url, const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    buf_add_text(url, escaped ?: "");
    curl_free(escaped);
}

const char *member_text(const cJSON *object, const char *name)
{
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, name)) ?: "";
}

void cjson_release(cJSON **json)
{
    cJSON_Delete(*json);
}
