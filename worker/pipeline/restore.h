/* What a delivery keeps of the checkpoint that it makes a session from. Others use it through
 * session_restore.h. */
#pragma once

#include "db/checkpoints.h"
#include "pipeline/outcome.h"
#include "session/checkpoint_description.h"
#include "session/manifest.h"
#include "session/spares.h"

struct restore {
    struct delivery *delivery;
    bool is_wake;
    char subject[MAX_ID_BYTES + 48]; /* For messages, such as: the snapshot "base". */
    struct refusal refusal;          /* If it has one, nothing below is set. */

    struct stored_checkpoint stored;
    struct checkpoint_description description;
    struct manifest manifest;
    struct buf message; /* Of a session.open with its settings. */
    struct job open;
    struct job *job; /* A fork's own, or else `open`. */
    bool has_other_image;
    int64_t recorded_run; /* The run whose row in the audit names the checkpoint. */

    struct blob_lease *lease;
    struct job_packages packages; /* A wake's, since the step may have its own. */
    struct job_packages other_packages[PACKAGE_SYNTAXES];
    struct buf not_kept;
    bool lost_variables;
    struct arena arena;
};

/* Accepts NULL. */
void restore_free(struct restore *restore);

/* For a checkpoint that cannot be restored, as `why` says. Its code decides the refusal's. */
void restore_refuse(const struct restore *restore, const struct error *why,
                    struct refusal *refusal);
/* The same, as the result. It is false. */
bool restore_fail(const struct restore *restore, struct outcome *outcome);

/* For a session that has just been created with the checkpoint's settings. */
void restore_describe_session(const struct restore *restore, struct session *session);
struct session_needs restore_needs(const struct restore *restore);
