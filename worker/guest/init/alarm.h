/* Calls back at a given time, both during turns and between them. Start with {0}. It must stay
 * where it is while it is set. */
#pragma once

#include "guest/init/watches.h"

struct alarm {
    struct watch watch;
    bool is_set;
    void (*on_due)(void *context);
    void *context;
};

/* `at_ms` is by clock_ms. It replaces an earlier setting, also if it fails. */
MUST_CHECK bool alarm_set(struct alarm *alarm, int64_t at_ms, void (*on_due)(void *context),
                          void *context);
void alarm_clear(struct alarm *alarm);
