/* Reads the clocks, sleeps, and computes pauses between retries. */
#pragma once

#include "common/base.h"

/* Monotonic time, for deadlines and durations. */
int64_t clock_us(void);
int64_t clock_ms(void);
/* Milliseconds since 1970. */
int64_t clock_wall_ms(void);

/* What is left until a clock_ms() deadline, as poll() wants it: never negative. */
int clock_left_ms(int64_t deadline_ms);
void clock_sleep_ms(int64_t duration_ms);

/* The next pause between tries: 0 gives 50 ms, which doubles up to two seconds, with jitter so
 * that workers do not all return at once. */
int64_t clock_backoff_ms(int64_t previous_ms);
