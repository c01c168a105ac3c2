#include "secrets/vault.h"

#include <curl/curl.h>
#include <string.h>

#include "common/clock.h"
#include "common/json.h"

enum { MAX_REDIRECTS = 2, PATH_SIZE = 2048 };

static size_t append_body(const char *bytes, size_t size, size_t count, void *response)
{
    return buf_add(response, bytes, size * count) ? size * count : 0;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name,
                                     const char *value)
{
    char line[4096];
    text_format(line, sizeof line, "%s: %.*s", name, (int)strcspn(value, "\r\n"), value);
    return *value ? curl_slist_append(headers, line) : headers;
}

/* The requests for one secret share a connection and a time limit. */
struct vault_client {
    const struct vault_config *config;
    CURL *curl;
    struct curl_slist *headers;
    int64_t deadline_ms;
    long status; /* Of the latest response. */
};

/* A standby points to the active server. The token goes along, so never from TLS to none. */
static void follow_redirects(CURL *curl, bool tls)
{
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, tls ? "https" : "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS,
                     (long)(tls ? CURLPROTO_HTTPS : CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
}

static struct vault_client vault_client_open(const struct vault_config *vault, const char *token,
                                             uint32_t timeout_ms)
{
    struct curl_slist *headers =
        add_header(add_header(NULL, "X-Vault-Token", token), "X-Vault-Namespace", vault->namespace);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_body);
    follow_redirects(curl, strncasecmp(vault->address, "https:", strlen("https:")) == 0);
    if (*vault->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, vault->ca_file);
    return (struct vault_client){
        .config = vault, .curl = curl, .headers = headers, .deadline_ms = clock_ms() + timeout_ms};
}

static void vault_client_close(struct vault_client *client)
{
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->headers);
}

/* Fails only if there is no response. */
static bool get(struct vault_client *client, const char *path, struct buf *response,
                struct error *err)
{
    char url[2 * PATH_SIZE];
    const char *address = client->config->address;
    int address_len = (int)strlen(address);
    if (address[address_len - 1] == '/')
        address_len--;
    text_format(url, sizeof url, "%.*s/v1/%s", address_len, address, path);
    curl_easy_setopt(client->curl, CURLOPT_URL, url);
    curl_easy_setopt(client->curl, CURLOPT_TIMEOUT_MS,
                     (long)MAX(clock_left_ms(client->deadline_ms), 1));
    curl_easy_setopt(client->curl, CURLOPT_WRITEDATA, response);
    CURLcode code = curl_easy_perform(client->curl);
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &client->status);
    if (code == CURLE_UNSUPPORTED_PROTOCOL && client->status / 100 == 3)
        return error_set(err, ERR_SYSTEM,
                         "Vault redirects to an address without TLS; correct its api_addr");
    if (code != CURLE_OK)
        return error_set(err, ERR_SYSTEM, "Vault does not answer: %s", curl_easy_strerror(code));
    return true;
}

/* A mount's name may hold slashes, so Vault is asked where it ends, as its own command asks. Any
 * token that may read the secret gets an answer; without one, the read will say what is wrong. */
static bool measure_mount(struct vault_client *client, const char *location, size_t *mount_len,
                          struct error *err)
{
    *mount_len = strcspn(location, "/");
    if (strchr(location, '/') == strrchr(location, '/'))
        return true;
    char path[PATH_SIZE];
    text_format(path, sizeof path, "sys/internal/ui/mounts/%s", location);
    AUTO_BUF struct buf response = {.max = 2 * MIB};
    if (!get(client, path, &response, err))
        return false;
    struct span object = {0};
    struct error ignored = {0};
    if (client->status != 200 || !json_check(buf_span(&response), &object, &ignored))
        return true;
    AUTO_ARENA struct arena arena = {0};
    struct span mount = json_string(json_get(json_get(object, "data"), "path"), &arena);
    if (mount.len && starts_with(location, mount.data))
        *mount_len = mount.len - 1; /* It ends with a slash. */
    return true;
}

static bool get_secret(struct vault_client *client, const char *location, struct buf *response,
                       struct error *err)
{
    size_t mount_len = 0;
    if (!measure_mount(client, location, &mount_len, err))
        return false;
    char path[PATH_SIZE];
    text_format(path, sizeof path, "%.*s/data%s", (int)mount_len, location, location + mount_len);
    if (!get(client, path, response, err))
        return false;
    switch (client->status) {
    case 200:
        return true;
    case 403:
        return error_set(err, ERR_SYSTEM, "Vault answered 403, refusing the token");
    case 404:
        return error_set(err, ERR_SYSTEM, "Vault answered 404, as it has no such secret");
    default:
        return error_set(err, ERR_SYSTEM, "Vault answered %ld", client->status);
    }
}

bool vault_read(const struct vault_config *vault, const struct secret *secret, uint32_t timeout_ms,
                struct buf *value, struct error *err)
{
    AUTO_BUF struct buf token = {.max = 4 * KIB};
    if (!*vault->token_file)
        buf_add_text(&token, vault->token);
    else if (!buf_read_file(&token, vault->token_file))
        return error_set(err, ERR_SYSTEM, "cannot read vault.token_file: %m");

    __attribute__((cleanup(vault_client_close))) struct vault_client client =
        vault_client_open(vault, buf_text(&token), timeout_ms);
    AUTO_BUF struct buf response = {.max = 2 * MIB};
    if (!get_secret(&client, secret->vault, &response, err))
        return false;

    struct span object = {0};
    if (!json_check(buf_span(&response), &object, err))
        return error_set(err, ERR_SYSTEM, "Vault's answer is not JSON");
    AUTO_ARENA struct arena arena = {0};
    struct span field = json_get(json_get(json_get(object, "data"), "data"), secret->field);
    if (json_type_of(field) == JSON_NULL)
        return error_set(err, ERR_SYSTEM, "it has no such field in Vault");
    buf_add_span(value, json_type_of(field) == JSON_STRING ? json_string(field, &arena) : field);
    return true;
}
