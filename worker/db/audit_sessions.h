/* Reads what a replay must know of a recorded session: its steps, and where it came from. */
#pragma once

#include "db/db_pool.h"

/* The part of one session's work that a replay runs. */
struct session_part {
    int64_t session_run;
    int64_t last_run, changes; /* Of the checkpoint that ends it. Both are 0 for all of it. */
    int64_t first_pruned_run;  /* 0 unless a run that may have changed it has been deleted. */
};

/* A row for each session that must run to make this one, from the first to itself. It is the only
 * one unless it is a fork. With `uses_checkpoints`, the list begins at the latest fork whose
 * checkpoint still exists. */
MUST_CHECK struct db_rows *audit_list_lineage(struct db *db, int64_t session_run,
                                              bool uses_checkpoints, struct error *err);
struct session_part session_part_in_row(const struct db_rows *rows, size_t row);

struct listed_step {
    int64_t run;
    /* It was cut short before it changed anything, or was tried again. */
    bool is_void;
    /* It ran beside a turn, or is a turn beside which a step may have changed something. */
    bool overlaps;
};

/* A row for each, in the order in which they took effect. */
MUST_CHECK struct db_rows *audit_list_steps(struct db *db, const struct session_part *part,
                                            struct error *err);
struct listed_step listed_step_in_row(const struct db_rows *rows, size_t row);

/* The run that opened a session that has not ended, or 0. */
MUST_CHECK bool audit_find_opening(struct db *db, const char *tenant, const char *session,
                                   int64_t *run, struct error *err);

/* The session's first run, from `run` on, whose result may list its packages. 0 if none does. */
MUST_CHECK bool audit_find_next_install(struct db_pool *db, int64_t session_run, int64_t run,
                                        int64_t *found, struct error *err);
