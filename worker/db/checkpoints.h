/* The rows of checkpoints: a tenant's named snapshots, and each session's one automatic checkpoint.
 * sql/012_checkpoints.sql has the table. */
#pragma once

#include "common/arena.h"
#include "db/session_owners.h"

/* `from` names a session's automatic checkpoint by this and the run that opened the session. */
#define AUTOMATIC_CHECKPOINT_PREFIX "checkpoint:"

/* What the worker writes, and reads back. The spans are JSON, except for the manifest. */
struct checkpoint_content {
    struct span description; /* See session/checkpoint_description.h. */
    struct span manifest;    /* See session/manifest.h. */
    struct span lineage;     /* The sessions whose work it holds, ending with its own. */
    struct span not_kept;
    uint64_t size;
    uint64_t changes; /* The session's count, as the checkpoint began. */
};

struct stored_checkpoint {
    int64_t id; /* 0 if there is none. No other checkpoint ever has it. */
    int64_t session_run, last_run;
    const char *step_id; /* Of the session.snapshot that made it, or NULL. */
    struct checkpoint_content content;
};

/* By the name that `from` takes. What it finds lies in the arena. */
MUST_CHECK bool checkpoints_find(struct db_pool *db, const char *tenant, const char *name,
                                 struct stored_checkpoint *found, struct arena *arena,
                                 struct error *err);
/* For a session that is closed or has expired. Its snapshots stay. */
MUST_CHECK bool checkpoints_delete_automatic(struct db_pool *db, int64_t session_run,
                                             struct error *err);
