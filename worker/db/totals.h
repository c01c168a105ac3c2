/* Counts and times of the chosen runs, in groups. */
#pragma once

#include "db/filter.h"

/* The columns of a group. All but the first are integers; any may be NULL. */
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
};

struct grouping {
    const char *name;
    const char *field; /* The key's name in JSON. */
    const char *sql;
    bool by_time;
};

/* The error lists the names. */
const struct grouping *grouping_find(const char *name, struct error *err);

/* The first row is of all the runs together. At most `limit` groups follow, the largest or the
 * latest first. NULL on failure. */
MUST_CHECK struct db_rows *audit_totals(struct db *db, const struct audit_filter *filter,
                                        const struct grouping *grouping, int64_t limit,
                                        struct error *err);
