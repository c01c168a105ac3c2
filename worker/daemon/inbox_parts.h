/* What the files of the inbox share. Each function needs the mutex held. */
#pragma once

#include <pthread.h>

#include "daemon/inbox.h"
#include "daemon/waker.h"

enum { LONGEST_SLEEP_MS = 1000 };

struct inbox {
    pthread_mutex_t mutex;
    pthread_cond_t job_ready, control_ready, blob_request_ready;
    int wakeup;
    struct waker *waker;
    struct inbox_state state;
    uint64_t last_tenant_hash;
    int64_t bulk_ahead_until_ms, largest_until_ms;
    bool can_publish; /* As the intake last said. */
    bool outages[OUTAGE_COUNT], draining;
    int64_t outage_began_ms;
};

/* NULL if it is not here. */
struct inbox_item *inbox_find(const struct inbox *inbox, int64_t serial);
void inbox_insert(struct inbox *inbox, struct inbox_item *item);
void inbox_requeue(struct inbox *inbox, struct inbox_item *item, bool delayed, bool waits);
void inbox_offer_job(struct inbox *inbox);
void inbox_mark_overtaken(struct inbox *inbox, const struct inbox_item *newer);
bool inbox_in_outage(const struct inbox *inbox);
bool inbox_is_accepting(const struct inbox *inbox);
