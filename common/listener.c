#include "common/listener.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static struct addrinfo *resolve(const char *address, struct error *err)
{
    const char *colon = strrchr(address, ':');
    char *end = NULL;
    if (!colon || colon == address || strtoul(colon + 1, &end, 10) > UINT16_MAX ||
        end == colon + 1 || *end) {
        error_format(err, ERR_INVALID, "\"%s\" is not ADDRESS:PORT, such as 127.0.0.1:9464",
                     address);
        return NULL;
    }
    int brackets = *address == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    text_format(host, sizeof host, "%.*s", (int)(colon - address) - 2 * brackets,
                address + brackets);
    struct addrinfo *found = NULL;
    int status =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0)
        error_format(err, ERR_INVALID, "cannot resolve %s: %s", host, gai_strerror(status));
    return found;
}

int listener_open(const char *address, char bound[LISTENER_NAME_SIZE], struct error *err)
{
    struct addrinfo *found = resolve(address, err);
    if (!found)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    char port[NI_MAXSERV];
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, found->ai_addr, &found->ai_addrlen) == 0 &&
        getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, port, sizeof port,
                    NI_NUMERICSERV) == 0) {
        text_format(bound, LISTENER_NAME_SIZE, "%.*s:%s", (int)(strrchr(address, ':') - address),
                    address, port);
    } else {
        error_format(err, ERR_SYSTEM, "cannot listen on %s: %m; choose another address", address);
        fd_release(&fd);
    }
    freeaddrinfo(found);
    return fd;
}
