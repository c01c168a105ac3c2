#include "commands/interrupts.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/thread.h"

enum { GRACE_MS = 20000, CHECK_EVERY_MS = 100 };

static sigset_t interrupt_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

static void block(void)
{
    sigset_t signals = interrupt_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

int interrupts_open(void)
{
    sigset_t signals = interrupt_signals();
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static bool stays_unread(int interrupts)
{
    int64_t deadline_ms = clock_ms() + GRACE_MS;
    while (fd_wait_readable(interrupts, 0)) {
        if (clock_left_ms(deadline_ms) == 0)
            return true;
        clock_sleep_ms(CHECK_EVERY_MS);
    }
    return false;
}

static void *exit_if_ignored(void *unused __attribute__((unused)))
{
    int interrupts = interrupts_open();
    while (!stays_unread(interrupts))
        fd_wait_readable(interrupts, INT32_MAX);
    /* No message, since standard error may be what blocks. */
    _exit(128 + SIGINT);
}

static void start_timeout_thread(void)
{
    pthread_detach(thread_start("interrupts", exit_if_ignored, NULL));
}

void interrupts_defer(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    block();
    pthread_once(&once, start_timeout_thread);
}

int interrupts_catch(void)
{
    interrupts_defer();
    return interrupts_open();
}

int interrupts_catch_for_serving(void)
{
    block();
    return interrupts_open();
}
