/* The living workers, as they last reported themselves. */
#pragma once

#include "common/arena.h"
#include "db/db.h"

struct listed_worker {
    const char *name, *version, *state;
    int64_t slots, busy_slots, containers;
    int64_t uptime_s, silent_s;
};

struct worker_list {
    struct listed_worker *entries;
    size_t count;
};

/* Those that serve these queues, by name. The arena holds the result. */
MUST_CHECK bool worker_list_read(struct db *db, const char *queue_prefix,
                                 struct worker_list *workers, struct arena *arena,
                                 struct error *err);
