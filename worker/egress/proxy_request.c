#include "egress/proxy_request.h"

#include <ctype.h>
#include <string.h>

#define SCHEME "http://"

/* Takes the text up to the separator off the front. Absent if there is no separator. */
static struct span take_until(struct span *text, const char *separator)
{
    const char *end =
        text->len ? memmem(text->data, text->len, separator, strlen(separator)) : NULL;
    if (!end)
        return (struct span){0};
    struct span taken = {text->data, (size_t)(end - text->data)};
    size_t skipped = taken.len + strlen(separator);
    *text = (struct span){text->data + skipped, text->len - skipped};
    return taken;
}

static struct span take_line(struct span *text)
{
    return take_until(text, "\r\n");
}

/* In any letter case. */
static bool begins(struct span text, const char *start)
{
    return text.len >= strlen(start) && strncasecmp(text.data, start, strlen(start)) == 0;
}

static bool has_control(struct span text, bool tab_is_fine)
{
    for (size_t i = 0; i < text.len; i++)
        if (iscntrl((unsigned char)text.data[i]) && !(tab_is_fine && text.data[i] == '\t'))
            return true;
    return false;
}

/* A server might find a Host where this file sees none: after a lone LF, in a folded line, or with
 * a space before its colon. */
static bool are_plain_headers(struct span headers)
{
    for (struct span line = take_line(&headers); line.len; line = take_line(&headers)) {
        struct span name = take_until(&line, ":");
        if (!name.len || has_control(name, false) || memchr(name.data, ' ', name.len) ||
            has_control(line, true))
            return false;
    }
    return true;
}

static bool read_target(struct span authority, struct proxy_request *request, struct error *err)
{
    char text[HOST_SIZE + 8];
    if (!text_format(text, sizeof text, "%.*s", (int)authority.len, authority.data) ||
        strchr(text, '*') || !host_pattern_parse(text, &request->target, err))
        return error_set(err, ERR_INVALID, "the request names no valid host");
    if (!request->target.port)
        request->target.port = request->is_connect ? 443 : 80;
    return true;
}

/* Host is left out of a request, and written anew, so that a server for many names serves the one
 * that was allowed. */
static void add_headers(struct buf *out, struct span headers, bool of_request)
{
    buf_add_text(out, "Connection: close\r\n");
    for (struct span line = take_line(&headers); line.len; line = take_line(&headers))
        if (!begins(line, "connection:") && !begins(line, "keep-alive:") &&
            !begins(line, "proxy-") && !(of_request && begins(line, "host:")))
            buf_add(out, line.data, line.len + 2);
    buf_add_text(out, "\r\n");
}

bool proxy_request_parse(struct span head, struct proxy_request *request, struct buf *onward,
                         struct error *err)
{
    struct span version = take_line(&head);
    bool plain = !has_control(version, false) && are_plain_headers(head);
    struct span method = take_until(&version, " ");
    struct span target = take_until(&version, " ");
    if (!method.len || !target.len || !begins(version, "HTTP/1."))
        return error_set(
            err, ERR_INVALID,
            "this is an HTTP proxy, and that was no HTTP request with a head of at most %d bytes",
            MAX_PROXY_HEAD);
    if (!plain)
        return error_set(err, ERR_INVALID,
                         "the request has a control character, or a header that is not "
                         "\"Name: value\" on one line");
    request->is_connect = span_is(method, "CONNECT");
    if (request->is_connect)
        return read_target(target, request, err);
    if (!begins(target, SCHEME))
        return error_set(err, ERR_INVALID, "give a whole " SCHEME " URL, or use CONNECT");

    struct span authority = {target.data + strlen(SCHEME), 0};
    const char *end = target.data + target.len;
    const char *path = authority.data;
    while (path < end && *path != '/' && *path != '?')
        path++;
    authority.len = (size_t)(path - authority.data);
    if (!read_target(authority, request, err))
        return false;
    buf_printf(onward, "%.*s %s%.*s %.*s\r\n", (int)method.len, method.data,
               *path == '/' ? "" : "/", (int)(end - path), path, (int)version.len, version.data);
    buf_printf(onward, "Host: %.*s\r\n", (int)authority.len, authority.data);
    add_headers(onward, head, true);
    return true;
}

/* Returns false if the text holds no whole head yet. */
static bool pass_head_on(struct proxy_response *response, struct buf *out)
{
    struct span rest = buf_span(&response->held);
    struct span head = take_until(&rest, "\r\n\r\n");
    if (!head.data)
        return false;
    head.len += 4;
    struct span headers = head;
    struct span status = take_line(&headers);
    struct span code = status;
    take_until(&code, " ");
    /* An interim response, such as "100 Continue", has the real one after it. */
    response->past_head = !begins(code, "1") || begins(code, "101");
    if (begins(status, "HTTP/1.") && !begins(code, "1") && are_plain_headers(headers)) {
        buf_add(out, status.data, status.len + 2);
        add_headers(out, headers, false);
    } else {
        buf_add_span(out, head);
    }
    buf_drop_front(&response->held, head.len);
    return true;
}

void proxy_response_add(struct proxy_response *response, struct span piece, struct buf *out)
{
    struct buf *held = &response->held;
    if (response->past_head) {
        buf_add_span(out, piece);
        return;
    }
    held->max = MAX(held->max, held->len + piece.len);
    buf_add_span(held, piece);
    while (!response->past_head && pass_head_on(response, out))
        continue;
    if (piece.len == 0 || held->len > MAX_PROXY_HEAD)
        response->past_head = true;
    if (response->past_head) {
        buf_add_span(out, buf_span(held));
        buf_free(held);
    }
}
