#include "daemon/watchdog.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/log.h"
#include "common/thread.h"

static void *watch(void *argument)
{
    const struct watchdog *watchdog = argument;
    struct pollfd watched[] = {{.fd = watchdog->wakeup, .events = POLLIN},
                               {.fd = watchdog->signal_fd, .events = POLLIN}};
    while (poll(watched, ARRAY_LEN(watched), watchdog->timeout_ms) < 0 && errno == EINTR)
        continue;
    if (fd_wait_readable(watchdog->wakeup, watched[1].revents ? WATCHDOG_SHORT_TIMEOUT_MS : 0))
        return NULL;
    log_error("Docker, the database or the broker does not answer; leaving without clearing up");
    _exit(EXIT_FAILURE);
}

void watchdog_start(struct watchdog *watchdog, int signal_fd, int timeout_ms)
{
    *watchdog = (struct watchdog){
        .signal_fd = signal_fd, .wakeup = wakeup_create(), .timeout_ms = timeout_ms};
    watchdog->thread = thread_start("watchdog", watch, watchdog);
}

void watchdog_stop(struct watchdog *watchdog)
{
    wakeup_signal(watchdog->wakeup);
    pthread_join(watchdog->thread, NULL);
    fd_release(&watchdog->wakeup);
}
