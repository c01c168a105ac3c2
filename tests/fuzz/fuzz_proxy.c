/* The input is what a program sends to its HTTP proxy. */
#include "egress/proxy_request.h"
#include "tests/fuzz/support.h"

/* The host goes to the resolver, and unescaped into JSON. */
static void require_plain_host(const struct host_pattern *target)
{
    const char *host = target->host;
    REQUIRE(*host && !host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:")]);
    REQUIRE(target->port > 0);
}

static void require_host_header(const char *value, const struct host_pattern *target)
{
    char text[HOST_SIZE + 8];
    struct host_pattern named;
    struct error err = {0};
    value += strspn(value, " ");
    text_format(text, sizeof text, "%.*s", (int)strcspn(value, "\r"), value);
    REQUIRE(host_pattern_parse(text, &named, &err));
    REQUIRE(strcmp(named.host, target->host) == 0 && (named.port ?: 80) == target->port);
    /* An indented line would go on with this one. */
    REQUIRE(!strchr(" \t", strchr(value, '\n')[1]));
}

/* Even a lenient server, for which CR or LF alone ends a line, must see one request for a path,
 * and no host but the one that was checked. */
static void require_one_request(const struct buf *onward, const struct host_pattern *target)
{
    const char *text = buf_text(onward);
    REQUIRE(!onward->overflowed && strlen(text) == onward->len);
    REQUIRE(strstr(text, "\r\n\r\n") == text + onward->len - 4);
    REQUIRE(text[strcspn(text, " \t\r\n") + 1] == '/');
    size_t hosts = 0;
    for (const char *line = text; *(line += strcspn(line, "\r\n"));) {
        line += strspn(line, "\r\n");
        REQUIRE(strncasecmp(line, "proxy-", 6) != 0);
        if (strncasecmp(line, "host", 4) == 0 && line[4 + strspn(line + 4, " \t")] == ':') {
            hosts++;
            require_host_header(strchr(line, ':') + 1, target);
        }
    }
    REQUIRE(hosts == 1);
}

void fuzz(struct span input)
{
    const char *end = input.len ? memmem(input.data, input.len, "\r\n\r\n", 4) : NULL;
    if (!end)
        return;
    struct span head = {input.data, (size_t)(end - input.data) + 4};
    AUTO_BUF struct buf onward = {.max = MIB};
    struct proxy_request request = {0};
    struct error err = {0};
    if (!proxy_request_parse(head, &request, &onward, &err)) {
        REQUIRE(err.code == ERR_INVALID && onward.len == 0);
        return;
    }
    require_plain_host(&request.target);
    if (request.is_connect)
        REQUIRE(onward.len == 0);
    else
        require_one_request(&onward, &request.target);
}
