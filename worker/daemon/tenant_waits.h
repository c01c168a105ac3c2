/* How long each tenant's jobs have waited to start, for /metrics. Safe from any thread. */
#pragma once

#include <pthread.h>

#include "common/metrics.h"
#include "job/job.h"

enum {
    /* Senders may choose the names, so only this many get a label. The rest share an empty one. */
    MAX_LABELLED_TENANTS = 64,
    /* A tenant that has sent nothing for this long gives its label up to a new one. */
    TENANT_LABEL_IDLE_MS = 3600 * 1000,
};

/* Start with the mutex initialised. */
struct tenant_waits {
    pthread_mutex_t mutex;
    struct tenant_wait {
        char tenant[MAX_ID_BYTES + 1];
        int64_t used_ms;
        struct histogram histogram;
    } labelled[MAX_LABELLED_TENANTS];
    size_t count;
    struct histogram others;
};

void tenant_waits_add(struct tenant_waits *waits, const char *tenant, int64_t wait_us,
                      int64_t now_ms);
/* Adds up to 1 MiB, if every name is as long as it can be. */
void tenant_waits_put_metrics(struct tenant_waits *waits, struct buf *out);
