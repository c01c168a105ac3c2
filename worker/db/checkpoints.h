/* The rows of checkpoints: a tenant's named snapshots, and each session's one automatic checkpoint.
 * sql/012_checkpoints.sql has the table. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"
#include "db/session_owners.h"
#include "job/open_request.h"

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
/* Reads only its description, which is absent if it is gone. */
MUST_CHECK bool checkpoints_describe(struct db_pool *db, int64_t id, struct span *description,
                                     struct arena *arena, struct error *err);
MUST_CHECK bool checkpoints_exists(struct db_pool *db, int64_t id, bool *exists, struct error *err);

#define HOLDS_ERASED_WORK "it holds the work of steps that have been erased from the audit"

/* One that is to be committed. */
struct new_checkpoint {
    struct session_key session;
    int64_t session_run, last_run;
    const char *worker, *language;
    const char *user_id, *agent_id; /* Each may be NULL. */
    const char *snapshot, *step_id; /* NULL if it is automatic. */
    uint64_t quota, max_snapshots;
    struct checkpoint_content content; /* Its lineage lacks its own session, and may be absent. */
    /* SHA-256 sums: of its chunks, and of those that were stored since the last commit. */
    struct span hashes, uploads;
};

/* How large the snapshot may be. ERR_OVER_QUOTA if the tenant may have no more. */
MUST_CHECK bool checkpoints_find_room(struct db_pool *db, const struct new_checkpoint *snapshot,
                                      uint64_t *bytes, struct error *err);
/* Fails as checkpoint_take does, or with ERR_NOT_FOUND: `missing` then has the sorted sums of the
 * chunks that the store has lost. */
MUST_CHECK bool checkpoints_commit(struct db_pool *db, const struct new_checkpoint *checkpoint,
                                   struct buf *missing, struct error *err);
/* Makes a snapshot of the automatic checkpoint of `snapshot->session_run`, and gives its
 * `not_kept`, in the arena. It needs only the name, the step's id and the two limits besides. */
MUST_CHECK bool checkpoints_copy(struct db_pool *db, const struct new_checkpoint *snapshot,
                                 struct span *not_kept, struct arena *arena, struct error *err);
/* For chunks that no commit will come for. */
MUST_CHECK bool checkpoints_release_uploads(struct db_pool *db, const char *tenant,
                                            struct span uploads, struct error *err);
/* Notes in the audit where the session that this run opens comes from. */
MUST_CHECK bool checkpoints_record_fork(struct db_pool *db, int64_t run,
                                        const struct stored_checkpoint *origin, struct error *err);

/* For a session that was lost, and is now closed. Its snapshots stay. */
MUST_CHECK bool checkpoints_delete_automatic(struct db_pool *db, int64_t session_run,
                                             struct error *err);

/* The session of an automatic checkpoint, even of one that is gone while the audit has its open.
 * *session becomes NULL if neither is known. */
MUST_CHECK bool checkpoints_find_session(struct db_pool *db, const char *tenant, const char *name,
                                         const char **session, struct arena *arena,
                                         struct error *err);
