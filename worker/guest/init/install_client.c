#include "guest/init/install_client.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/buf.h"
#include "guest/install_protocol.h"

enum { FIRST_PACKAGE_WORD = 2 };

static int refuse_in_job(struct strings words)
{
    dprintf(STDERR_FILENO, "sandq: a job cannot install packages while it runs. Name these in its "
                           "`dependencies`:");
    for (size_t i = FIRST_PACKAGE_WORD; i < words.count; i++)
        dprintf(STDERR_FILENO, " %s", words.items[i]);
    dprintf(STDERR_FILENO, "\n");
    return INSTALL_REFUSED;
}

int install_client_run(struct strings words)
{
    AUTO_BUF struct buf request = {.max = MAX_INSTALL_MESSAGE_BYTES};
    for (size_t i = 0; i < words.count; i++)
        buf_add(&request, words.items[i], strlen(words.items[i]) + 1);
    if (request.overflowed) {
        dprintf(STDERR_FILENO, "sandq: that is too many packages; install them in parts\n");
        return INSTALL_REFUSED;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = INSTALL_SOCKET};
    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (fd >= 0 && connect(fd, (void *)&address, sizeof address) != 0 && errno == ENOENT)
        return refuse_in_job(words);

    static char answer[MAX_INSTALL_MESSAGE_BYTES];
    ssize_t got = 0;
    if (fd >= 0 && send(fd, request.data, request.len, MSG_NOSIGNAL) > 0)
        got = recv(fd, answer, sizeof answer, 0);
    if (got <= 0) {
        dprintf(STDERR_FILENO, "sandq: the worker did not answer; try again\n");
        return INSTALL_FAILED;
    }
    if (got > 1)
        dprintf(STDERR_FILENO, "sandq: %.*s\n", (int)got - 1, answer + 1);
    return answer[0];
}
