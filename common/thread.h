/* Threads, scoped locks and ways to wake a thread. */
#pragma once

#include <pthread.h>

#include "common/base.h"

/* Aborts if the system has no thread to give, as must_alloc does for memory. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);
/* Returns false, and leaves the thread running, if it has not ended in that time. */
bool thread_join_within(pthread_t thread, int timeout_s);

pthread_mutex_t *mutex_acquire(pthread_mutex_t *mutex);
void mutex_release(pthread_mutex_t **mutex);
/* Holds the mutex until the end of the scope. */
#define HOLD(mutex)                                                                                \
    pthread_mutex_t *held __attribute__((cleanup(mutex_release), unused)) = mutex_acquire(mutex)

/* Returns false once the clock_ms() deadline has passed. */
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms);

/* A descriptor that is readable from wakeup_signal until wakeup_clear, for threads that poll. */
int wakeup_create(void);
void wakeup_signal(int wakeup);
void wakeup_clear(int wakeup);
/* Returns whether the descriptor became readable in time. */
bool fd_wait_readable(int fd, int timeout_ms);
