#include "guest/init/alarm.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "common/clock.h"

static void on_ready(void *context)
{
    struct alarm *alarm = context;
    alarm_clear(alarm);
    alarm->on_due(alarm->context);
}

bool alarm_set(struct alarm *alarm, int64_t at_ms, void (*on_due)(void *context), void *context)
{
    alarm_clear(alarm);
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    *alarm = (struct alarm){
        .watch = {.fd = fd, .on_ready = on_ready, .context = alarm},
        .is_set = true,
        .on_due = on_due,
        .context = context,
    };
    int64_t left_ms = MAX(at_ms - clock_ms(), 1); /* 0 would mean never. */
    struct itimerspec time = {
        .it_value = {.tv_sec = left_ms / 1000, .tv_nsec = left_ms % 1000 * 1000000}};
    if (fd < 0 || timerfd_settime(fd, 0, &time, NULL) != 0 || !watch_set(&alarm->watch, EPOLLIN))
        alarm_clear(alarm);
    return alarm->is_set;
}

void alarm_clear(struct alarm *alarm)
{
    if (alarm->is_set)
        watch_close(&alarm->watch);
    alarm->is_set = false;
}
