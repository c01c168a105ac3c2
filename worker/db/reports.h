/* The read-only reports behind `sandq status`, `sandq session list` and `sandq audit stats`, and
 * behind the routes that give the same. */
#pragma once

#include "common/arena.h"
#include "db/db.h"
#include "db/filter.h"

/* A living worker, as it last reported itself. */
struct listed_worker {
    const char *name, *version, *state;
    int64_t slots, busy_slots, containers;
    int64_t uptime_s, silent_s;
};

struct worker_list {
    struct listed_worker *entries;
    size_t count;
};

/* The living workers that serve these queues, by name. The arena holds the result. */
MUST_CHECK bool worker_list_read(struct db *db, const char *queue_prefix,
                                 struct worker_list *workers, struct arena *arena,
                                 struct error *err);
/* Adds the member `workers` to an open JSON object. */
void worker_list_put(const struct worker_list *workers, struct buf *out);

/* The columns of a listed session. */
enum session_column {
    SESSION_TENANT,
    SESSION_NAME,
    SESSION_LANGUAGE,
    SESSION_STATE,
    SESSION_SINCE,
    SESSION_WORKER,
    SESSION_COLUMNS,
};

enum { MAX_SESSIONS_LISTED = 10000 };

/* The sessions that the database knows, the newest first. `tenant` may be NULL, for all tenants.
 * NULL on failure. */
MUST_CHECK struct db_rows *session_list_query(struct db *db, const char *tenant, bool with_ended,
                                              struct error *err);

struct session_states {
    int64_t open, paused;
};
MUST_CHECK bool session_states_count(struct db *db, struct session_states *totals,
                                     struct error *err);

/* The columns of a group of runs. All but the first are integers; any may be NULL. */
enum total {
    TOTAL_KEY,
    TOTAL_RUNS,
    TOTAL_OK,
    TOTAL_WALL_MS_P50,
    TOTAL_WALL_MS_P95,
    TOTAL_WALL_MS_MAX,
    TOTAL_CPU_MS,
    TOTAL_MEMORY_PEAK_KB,
    TOTAL_COUNT,
    TOTAL_FAILED = TOTAL_COUNT, /* Neither ok nor running. `sandq audit stats` leaves it out. */
};

struct grouping {
    const char *name;
    const char *field; /* The key's name in JSON. */
    const char *sql;
    bool by_time, reads_scoring;
    bool times_only_code; /* Leaves out the wall times of steps that are no turns, which are 0. */
};

/* The error lists the names. */
const struct grouping *grouping_find(const char *name, struct error *err);
/* By the start, in buckets of that length. A key is the number of buckets since 1970. */
struct grouping grouping_by_seconds(int64_t seconds, struct arena *arena);

/* Counts and times of the chosen runs. The first row is of all of them together. At most `limit`
 * groups follow, the largest or the latest first. NULL on failure. */
MUST_CHECK struct db_rows *audit_totals(struct db *db, const struct audit_filter *filter,
                                        const struct grouping *grouping, int64_t limit,
                                        struct error *err);
