#include "common/thread.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>

static void require(bool worked, const char *what)
{
    if (!worked) {
        fprintf(stderr, "sandq: cannot create %s; raise this process's limits\n", what);
        abort();
    }
}

pthread_t thread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, run, argument) == 0, "a thread");
    pthread_setname_np(thread, name);
    return thread;
}

bool thread_join_within(pthread_t thread, int timeout_s)
{
    struct timespec deadline = {.tv_sec = time(NULL) + timeout_s};
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

pthread_mutex_t *mutex_acquire(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

void mutex_release(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    struct timespec deadline = {.tv_sec = deadline_ms / 1000,
                                .tv_nsec = deadline_ms % 1000 * 1000000};
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}

int wakeup_create(void)
{
    int wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    require(wakeup >= 0, "a descriptor");
    return wakeup;
}

void wakeup_signal(int wakeup)
{
    eventfd_write(wakeup, 1);
}

void wakeup_clear(int wakeup)
{
    eventfd_t count = 0;
    eventfd_read(wakeup, &count);
}

bool fd_wait_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}
