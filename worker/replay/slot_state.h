/* What a slot holds. replay/slot.h drives it. */
#pragma once

#include "client/client.h"
#include "db/audit_sessions.h"
#include "job/open_request.h"
#include "replay/losses.h"
#include "replay/processes.h"
#include "replay/replay.h"

/* What the slots share. */
struct replay {
    struct db *db;
    struct client *client;
    const struct replay_options *options;
    char name[17]; /* Part of each id and session name. */
    uint64_t last_tag;
};

struct replay_name {
    char text[64];
};

/* One that the replay opens. */
struct replay_session {
    struct replay_name name;
    int64_t original; /* The run that opened the one that it repeats. */
    bool is_open, is_paused;
};

enum slot_task { TASK_NONE, TASK_REPEAT, TASK_PAUSE, TASK_CLOSE, TASK_WAIT };

/* Start with {0}. */
struct replay_slot {
    enum slot_task task; /* TASK_NONE if the slot is free. */
    uint64_t tag;        /* Of the job in flight, or 0. */
    size_t job_bytes;
    int64_t original; /* For TASK_REPEAT: the run that it repeats. */
    int64_t due_ms;   /* For TASK_WAIT. */
    char tenant[MAX_ID_BYTES + 1];

    /* The sessions to run in turn: any ancestors, and the chosen one. NULL for a plain job. */
    struct db_rows *lineage;
    int64_t chosen_run;
    bool uses_checkpoints;
    size_t next_part;
    struct session_part part;
    struct db_rows *steps; /* The part's. */
    size_t next_step;      /* It goes past a step only when that is done with. */
    struct replay_session session;
    struct replay_session previous; /* It stays open until `session` has been opened from it. */
    char from[AUTOMATIC_NAME_SIZE]; /* Its checkpoint, or empty. */

    struct replay_losses losses;
    struct replay_processes processes;
    int64_t differing_ancestor_run; /* The first, or 0. */
    struct replay_skip halt;        /* Why the remaining steps are skipped. */
    bool is_abandoned;
};

/* Such steps only make a fork's first state, and are not reported. */
static inline bool slot_runs_ancestor(const struct replay_slot *slot)
{
    return slot->lineage && slot->part.session_run != slot->chosen_run;
}
