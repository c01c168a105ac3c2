/* The living workers, as they last reported themselves. */
#pragma once

#include "common/arena.h"
#include "db/db.h"

struct roster_entry {
    const char *name, *version, *state;
    int64_t slots, busy_slots, containers;
    int64_t uptime_s, silent_s;
};

struct roster {
    struct roster_entry *entries;
    size_t count;
};

/* Those that serve these queues, by name. The arena holds the result. */
MUST_CHECK bool roster_read(struct db *db, const char *queue_prefix, struct roster *roster,
                            struct arena *arena, struct error *err);
