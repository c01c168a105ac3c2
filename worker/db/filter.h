/* Which runs to take from the audit, and the SQL that says so. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"
#include "common/timestamp.h"
#include "db/db.h"

#define MAX_RUN 999999999999999999

/* Those that tend to leave the fewest runs come first. */
enum filter_key {
    FILTER_RUN,
    FILTER_ID,
    FILTER_SESSION_RUN,
    FILTER_SESSION,
    FILTER_TASK,
    FILTER_BATCH,
    FILTER_USER,
    FILTER_AGENT,
    FILTER_TENANT,
    FILTER_VERDICT,
    FILTER_STATUS,
    FILTER_LANGUAGE,
    FILTER_KEY_COUNT,
};

/* A run must meet every condition, and have any one of the values given for a key. */
struct audit_filter {
    struct strings values[FILTER_KEY_COUNT];
    bool has_since, has_until;
    int64_t since_wall_ms, until_wall_ms; /* The first is included, the second is not. */
    bool without_replays;
};

const char *filter_column(enum filter_key key);
/* Whether it uses columns that older runs get only by the backfill of db/samples.h. */
bool filter_reads_scoring(const struct audit_filter *filter);
/* Whether a run could have this value. `label` is what the user knows the filter as. */
MUST_CHECK bool filter_check_value(enum filter_key key, const char *label, const char *value,
                                   struct error *err);

/* A run's place in the order of the runs' start. With no `run` it is none. */
struct run_place {
    char time[TIMESTAMP_SIZE]; /* RFC 3339 in UTC, with microseconds, so it sorts as text. */
    int64_t run;
};

enum { QUERY_MAX_VALUES = FILTER_KEY_COUNT + 8 };

/* A statement that is put together piece by piece. Users' text goes only into its values. */
struct query {
    struct buf sql;
    struct db_value values[QUERY_MAX_VALUES];
    size_t count;
    struct arena arena;
};
#define AUTO_QUERY __attribute__((cleanup(query_free)))

struct query query_begin(const char *sql);
void query_add(struct query *query, const char *sql);
/* Adds the SQL, and after it a parameter. */
void query_add_value(struct query *query, const char *sql, struct db_value value);
/* Adds FROM and WHERE; further conditions may follow, each starting with AND. */
void query_add_selection(struct query *query, const struct audit_filter *filter);
/* Adds a condition on each run's place, such as that it is "<" this one. Nothing for no place. */
void query_add_place(struct query *query, const char *comparison, const struct run_place *place);
/* Adds ORDER BY, for the order of the runs' start. */
void query_add_order(struct query *query, const struct audit_filter *filter, bool oldest_first);
/* NULL on failure. */
MUST_CHECK struct db_rows *query_run(struct db *db, const struct query *query, struct error *err);
void query_free(struct query *query);
