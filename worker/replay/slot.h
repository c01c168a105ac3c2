/* A slot replays one run, or all the steps of one session, with one job in flight at a time. */
#pragma once

#include "client/client.h"
#include "job/job.h"
#include "replay/replay.h"

/* What the slots share. */
struct replay {
    struct db *db;
    struct client *client;
    const struct replay_options *options;
    char name[17]; /* Part of each id and session name. */
    uint64_t last_tag;
};

/* The id of the job with that tag, or the new name of the session that that run opened. */
struct replay_name {
    char text[64];
};
struct replay_name replay_name(const struct replay *replay, uint64_t number);

/* Start with {0}. */
struct replay_slot {
    uint64_t tag; /* Of the job in flight. 0 if the slot is free. */
    size_t job_bytes;
    int64_t original; /* The run that this job repeats. 0 if it only closes the session. */
    char tenant[MAX_ID_BYTES + 1];

    struct db_rows *steps; /* The session's runs. NULL for a plain job. */
    size_t next_step;
    int64_t session_run;
    bool is_open;
    struct replay_skip halt; /* Why the remaining steps are skipped. */
};

/* Each reports what it skips, and leaves the slot free if there is nothing to send. */
MUST_CHECK bool replay_slot_start(struct replay *replay, struct replay_slot *slot,
                                  const struct record *record, struct error *err);
MUST_CHECK bool replay_slot_take_result(struct replay *replay, struct replay_slot *slot,
                                        const struct result_view *result, struct error *err);

/* Stops waiting for its run. The slot stays busy only with a job that closes its session. */
void replay_slot_abandon(struct replay *replay, struct replay_slot *slot);
void replay_slot_free(struct replay_slot *slot);
