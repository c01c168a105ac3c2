/* All that a session keeps about its processes. */
#pragma once

#include <pthread.h>

#include "sandbox/sandbox.h"
#include "session/process_table.h"

/* Start with the mutex initialised. */
struct process_record {
    pthread_mutex_t mutex;     /* Held for each request to init, and for all that is below. */
    struct sandbox *side_call; /* NULL until the first request. */
    struct process_table table;
    size_t kept_bytes; /* As in the request. 0 until the first start. */
    /* One call waits for news, for all of the reads that wait. May be NULL. */
    struct sandbox *news_call;
    uint64_t awaited_news;
};

/* Call it before the session's sandbox is destroyed. */
static inline void process_record_free(struct process_record *record)
{
    sandbox_close_call(&record->side_call);
    sandbox_close_call(&record->news_call);
    process_table_free(&record->table);
}
