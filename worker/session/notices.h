/* What a session's next result must tell: what a restore cost it, and that a checkpoint was
 * skipped. A notice lasts until a result with it has been recorded, and `restored` also outlasts a
 * pause. Safe from any thread that shares the session or has acquired it. */
#pragma once

#include "job/result.h"
#include "session/registry.h"

/* The notes for a checkpoint that is taken while so many processes run. */
void session_notices_encode(struct session_registry *registry, const struct session *session,
                            uint32_t processes, struct buf *notes);

struct restore_losses {
    struct span notes, not_kept; /* Such notes, and a JSON array. */
    uint32_t inner_work;         /* It counts among the processes that ended. */
    bool lost_variables;
    const char *previous_image; /* The id that was gone, if it runs on another. Else NULL. */
};
/* For one that has just woken. */
void session_notices_set_restored(struct session_registry *registry, struct session *session,
                                  const struct restore_losses *losses);
/* NULL takes the notice back. */
void session_notices_set_skipped(struct session_registry *registry, struct session *session,
                                 const char *why);

/* Puts copies of them in the result. Returns their serial, or 0 if there are none. */
int64_t session_notices_put(struct session_registry *registry, const struct session *session,
                            struct result *result, struct arena *arena);
/* For when that result is recorded. The session may have gone. */
void session_notices_forget(struct session_registry *registry, struct session_key key,
                            int64_t serial);

/* Whoever runs code may never see the result of another step, or of a turn that was cancelled. So
 * the first keeps what such a result says of lost variables, and the second gives it to a turn's
 * result, once. `interpreter` is the turn's, or NULL for another step. */
void session_notices_keep_loss(struct session_registry *registry, struct session *session,
                               struct interpreter *interpreter, const struct result *result);
void session_notices_put_loss(struct session_registry *registry, struct session *session,
                              struct interpreter *interpreter, struct result *result,
                              struct arena *arena);
/* As the first, for the JSON array of names that an open from a snapshot lacks. */
void session_notices_keep_not_kept(struct session_registry *registry, struct session *session,
                                   struct span not_kept);
