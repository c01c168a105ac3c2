#include "docker/attach.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "docker/demux.h"
#include "docker/http.h"

struct attachment {
    CURL *curl;
    curl_socket_t fd;
    struct demux demux;
    struct buf stderr_tail;
};

static bool wait_for(const struct attachment *attachment, short event, int64_t deadline_ms)
{
    struct pollfd watched = {.fd = attachment->fd, .events = event};
    return poll(&watched, 1, clock_left_ms(deadline_ms)) != 0;
}

ssize_t attachment_send_some(struct attachment *attachment, struct span bytes)
{
    size_t sent = 0;
    CURLcode code = curl_easy_send(attachment->curl, bytes.data, bytes.len, &sent);
    return code == CURLE_OK || code == CURLE_AGAIN ? (ssize_t)sent : -1;
}

bool attachment_send(struct attachment *attachment, struct span bytes, int64_t deadline_ms,
                     struct error *err)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t sent =
            attachment_send_some(attachment, (struct span){bytes.data + done, bytes.len - done});
        if (sent == 0 && !wait_for(attachment, POLLOUT, deadline_ms))
            return error_set(err, ERR_SYSTEM, "the container stopped reading");
        if (sent < 0)
            return error_set(err, ERR_SYSTEM, "the container has gone");
        done += (size_t)sent;
    }
    return true;
}

/* A byte at a time, so as to take nothing of the stream that follows. */
static bool read_response_head(struct attachment *attachment, int64_t deadline_ms,
                               struct error *err)
{
    AUTO_BUF struct buf head = {.max = 4 * KIB};
    while (head.len < 4 || strcmp(buf_text(&head) + head.len - 4, "\r\n\r\n") != 0) {
        char byte = 0;
        size_t got = 0;
        CURLcode code = curl_easy_recv(attachment->curl, &byte, 1, &got);
        if (code == CURLE_AGAIN && wait_for(attachment, POLLIN, deadline_ms))
            continue;
        if (code == CURLE_AGAIN || got == 0 || !buf_add(&head, &byte, 1))
            return error_set(err, ERR_UNAVAILABLE, "Docker did not answer the request to attach");
    }
    const char *line = buf_text(&head);
    if (!starts_with(line, "HTTP/1.1 101") && !starts_with(line, "HTTP/1.1 200"))
        return error_set(err, ERR_SYSTEM, "Docker refused to attach: %.*s",
                         (int)strcspn(line, "\r"), line);
    return true;
}

struct attachment *docker_attach(struct docker *docker, const char *name, struct error *err)
{
    char version[16];
    CURL *curl = http_connect(docker, version, err);
    if (!curl)
        return NULL;
    struct attachment *attachment = must_alloc(sizeof *attachment);
    *attachment = (struct attachment){.curl = curl, .stderr_tail.max = 600};
    curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &attachment->fd);
    fcntl(attachment->fd, F_SETFD, FD_CLOEXEC);

    char request[512];
    text_format(request, sizeof request,
                "POST %s/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1 HTTP/1.1\r\n"
                "Host: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 0\r\n\r\n",
                version, name);
    int64_t deadline_ms = clock_ms() + (int64_t)REQUEST_TIMEOUT_S * 1000;
    if (attachment_send(attachment, span_of(request), deadline_ms, err) &&
        read_response_head(attachment, deadline_ms, err))
        return attachment;
    attachment_close(attachment);
    return NULL;
}

void attachment_close(struct attachment *attachment)
{
    if (!attachment)
        return;
    curl_easy_cleanup(attachment->curl);
    buf_free(&attachment->stderr_tail);
    free(attachment);
}

enum attach_status attachment_receive(struct attachment *attachment, struct buf *out,
                                      struct error *err)
{
    char bytes[ATTACH_READ_BYTES];
    size_t got = 0;
    if (curl_easy_recv(attachment->curl, bytes, sizeof bytes, &got) == CURLE_AGAIN)
        return ATTACH_WOULD_BLOCK;
    struct buf *stderr_tail = &attachment->stderr_tail;
    if (got == 0) {
        error_format(err, ERR_SYSTEM, "the container has gone%s%s", stderr_tail->len ? ": " : "",
                     buf_text(stderr_tail));
        return ATTACH_ENDED;
    }
    if (!demux_add(&attachment->demux, (struct span){bytes, got}, out, stderr_tail, err))
        return ATTACH_ENDED;
    return ATTACH_READ;
}

int attachment_fd(const struct attachment *attachment)
{
    return attachment->fd;
}
