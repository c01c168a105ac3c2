#include "pipeline/vault.h"

#include <curl/curl.h>
#include <string.h>

#include "common/json.h"

static size_t keep(const char *bytes, size_t size, size_t count, void *answer)
{
    return buf_add(answer, bytes, size * count) ? size * count : 0;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name,
                                     const char *value)
{
    char line[4096];
    text_format(line, sizeof line, "%s: %.*s", name, (int)strcspn(value, "\r\n"), value);
    return *value ? curl_slist_append(headers, line) : headers;
}

static bool get(const struct vault_config *vault, const char *url, const char *token,
                uint32_t timeout_ms, struct buf *answer, struct error *err)
{
    struct curl_slist *headers =
        add_header(add_header(NULL, "X-Vault-Token", token), "X-Vault-Namespace", vault->namespace);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    if (*vault->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, vault->ca_file);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    if (code != CURLE_OK)
        return error_set(err, ERR_SYSTEM, "Vault does not answer: %s", curl_easy_strerror(code));
    return status == 200 || error_set(err, ERR_SYSTEM, "Vault answered %ld%s", status,
                                      status == 403   ? ", refusing the token"
                                      : status == 404 ? ", as it has no such secret"
                                                      : "");
}

bool vault_read(const struct vault_config *vault, const struct secret *secret, uint32_t timeout_ms,
                struct buf *value, struct error *err)
{
    AUTO_BUF struct buf token = {.max = 4 * KIB};
    if (!*vault->token_file)
        buf_add_text(&token, vault->token);
    else if (!buf_read_file(&token, vault->token_file))
        return error_set(err, ERR_SYSTEM, "cannot read vault.token_file: %m");

    char url[2048];
    int mount_len = (int)strcspn(secret->vault, "/");
    int address_len = (int)strlen(vault->address);
    address_len -= vault->address[address_len - 1] == '/';
    text_format(url, sizeof url, "%.*s/v1/%.*s/data%s", address_len, vault->address, mount_len,
                secret->vault, secret->vault + mount_len);
    AUTO_BUF struct buf answer = {.max = 2 * MIB};
    if (!get(vault, url, buf_text(&token), timeout_ms, &answer, err))
        return false;

    struct span object = {0};
    if (!json_check(buf_span(&answer), &object, err))
        return error_set(err, ERR_SYSTEM, "Vault's answer is not JSON");
    AUTO_ARENA struct arena arena = {0};
    struct span field = json_get(json_get(json_get(object, "data"), "data"), secret->field);
    if (json_type_of(field) == JSON_NULL)
        return error_set(err, ERR_SYSTEM, "it has no such field in Vault");
    buf_add_span(value, json_type_of(field) == JSON_STRING ? json_string(field, &arena) : field);
    return true;
}
