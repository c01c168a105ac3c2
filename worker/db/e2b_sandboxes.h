/* The rows of E2B's sandboxes. The migration that makes their table describes their states. */
#pragma once

#include "db/db_pool.h"

#define E2B_NAME_PREFIX "e2b:"

/* What a sandbox is made with, and passes on to its forks. */
struct e2b_terms {
    const char *template;
    struct span metadata; /* A JSON object. */
    int64_t timeout_s;
    int64_t retention_s; /* 0 is for ever. */
    bool auto_pause, auto_resume;
};

struct e2b_row {
    /* One that is dead has nothing else. */
    enum e2b_state { E2B_DEAD, E2B_STARTING, E2B_RUNNING, E2B_PAUSED } state;
    const char *name, *tenant;
    const char *key_mark; /* NULL if it was made without a key. */
    struct span sealed_id;
    const char *session, *snapshot; /* Each may be NULL. */
    bool is_pausing;                /* It counts as paused, and its snapshot has yet to be taken. */
    int64_t names_used;
    struct e2b_terms terms;
    struct span limits;       /* JSON. Absent until it has run. */
    const char *request_hash; /* May be NULL. */
    int64_t started_ms, end_ms;
    int64_t expires_ms; /* 0 unless it is paused, and not for ever. */
    bool was_changed;
};

/* Rows are copied into the arena. */
struct e2b_table {
    struct db_pool *db;
    struct arena *arena;
};

MUST_CHECK bool e2b_rows_find(struct e2b_table table, const char *name, struct e2b_row *row,
                              struct error *err);

/* Adds the row as starting. If the tenant has one with that `retry_key`, which may be NULL, *row
 * becomes that one instead. */
MUST_CHECK bool e2b_rows_add(struct e2b_table table, const char *queue_prefix,
                             const char *retry_key, struct e2b_row *row, struct error *err);

/* Stores the row's `key_mark` and `sealed_id`. */
MUST_CHECK bool e2b_rows_reseal(struct db_pool *db, const struct e2b_row *row, struct error *err);

enum e2b_change_kind {
    E2B_READ,
    E2B_OPENED,     /* The session `subject` is open, and the sandbox is to run for `seconds`. */
    E2B_NOT_OPENED, /* Undoes the start or the resume that was to open `subject`. */
    E2B_CONNECT,    /* It is to run for at least `seconds`. Names the session to resume it in. */
    E2B_TIMEOUT,
    E2B_RETAIN,
    E2B_PAUSE,      /* Names the snapshot to take. Once that is there, any change ends the pause. */
    E2B_NOT_PAUSED, /* The snapshot `subject` could not be taken. */
    E2B_FORK,       /* The forks' snapshot is to be named by `name`, a dot and `names_used`. */
    E2B_KILL,
};

struct e2b_change {
    enum e2b_change_kind kind;
    const char *tenant, *name, *subject;
    int64_t seconds;
};

/* Changes of one sandbox happen one at a time, and only in a state that allows them. */
MUST_CHECK bool e2b_rows_change(struct e2b_table table, const struct e2b_change *change,
                                struct e2b_row *row, struct error *err);

struct e2b_filter {
    const char *tenant;
    const char *metadata; /* A JSON object, all of whose members a sandbox must have. */
    const char *template; /* May be NULL. */
    bool running, paused, oldest_first;
    int64_t started_after_ms;
    const char *after_name; /* With `after_ms`: the last row of the page before. May be NULL. */
    int64_t after_ms;
    size_t limit;
};

MUST_CHECK bool e2b_rows_list(struct e2b_table table, const struct e2b_filter *filter,
                              struct e2b_row **rows, size_t *count, struct error *err);

/* A step that a sweep finds due, or with no `op`, a turn that holds one up. */
struct e2b_chore {
    const char *op, *tenant, *session, *snapshot, *turn_id;
};

/* Deletes dead rows and leftover snapshots. No other gateway is given the same steps. */
MUST_CHECK bool e2b_rows_sweep(struct e2b_table table, const char *queue_prefix, size_t most,
                               struct e2b_chore **chores, size_t *count, struct error *err);

/* Makes a leftover due at once. */
MUST_CHECK bool e2b_rows_release_snapshot(struct db_pool *db, const char *name, struct error *err);

struct e2b_snapshot_filter {
    const char *tenant, *after;
    const char *name, *sandbox; /* Each may be NULL. The second is a row's name. */
    size_t limit;
};

/* The tenant's snapshots by name, without those that stand for paused sandboxes. */
MUST_CHECK bool e2b_snapshots_list(struct e2b_table table, const struct e2b_snapshot_filter *filter,
                                   struct strings *names, struct error *err);
