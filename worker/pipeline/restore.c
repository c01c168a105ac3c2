#include "pipeline/restore.h"

#include <stdlib.h>

#include "common/json.h"
#include "session/held_secrets.h"

void restore_free(struct restore *restore)
{
    if (!restore)
        return;
    blob_lease_end(restore->lease);
    job_free(&restore->open);
    buf_free(&restore->message);
    job_packages_free(&restore->packages);
    for (size_t i = 0; i < PACKAGE_SYNTAXES; i++)
        job_packages_free(&restore->other_packages[i]);
    buf_free(&restore->not_kept);
    arena_free(&restore->arena);
    free(restore);
}

void restore_refuse(const struct restore *restore, const struct error *why, struct refusal *refusal)
{
    if (why->code == ERR_TOO_LARGE || why->code == ERR_NO_MEMORY)
        refusal_set(refusal, STATUS_REJECTED, "checkpoint_too_large",
                    "%s does not fit: %s. Open a session from it with higher `limits`",
                    restore->subject, why->message);
    else if (why->code == ERR_INVALID)
        refusal_set(refusal, STATUS_SYSTEM_ERROR, "checkpoint_damaged",
                    "%s is damaged: %s. Use another snapshot, or open a new session",
                    restore->subject, why->message);
    else
        refusal_set(refusal, STATUS_SYSTEM_ERROR, "checkpoint_unreadable",
                    "%s cannot be read: %s. Send the step again, or tell the operator",
                    restore->subject, why->message);
}

bool restore_fail(const struct restore *restore, struct outcome *outcome)
{
    struct refusal refusal;
    restore_refuse(restore, outcome->err, &refusal);
    return outcome_fail(outcome, refusal.status, refusal.code, "%s", refusal.message);
}

/* A wake goes on as the same session, whose own entry in the lineage each checkpoint makes anew. */
static void inherit_lineage(const struct restore *restore, struct buf *ancestors)
{
    struct span lineage = restore->stored.content.lineage;
    size_t count = json_count(lineage);
    ancestors->max = lineage.len + 1;
    struct json_members member = {.rest = lineage};
    for (size_t i = restore->is_wake ? 1 : 0; i < count && json_next(&member); i++) {
        buf_add_text(ancestors, ancestors->len ? "," : "[");
        buf_add_span(ancestors, member.value);
    }
    if (ancestors->len)
        buf_add_text(ancestors, "]");
}

void restore_describe_session(const struct restore *restore, struct session *session)
{
    const struct checkpoint_description *description = &restore->description;
    struct checkpoint_history *history = &session->history;
    open_request_keep(buf_span(&restore->message), &history->request);
    inherit_lineage(restore, &history->ancestors);
    history->restored_id = restore->stored.id;
    history_learn_manifest(history, &restore->manifest);
    held_secrets_mask_too(description->held_secrets, &session->secret_values, &session->arena);
    session->needs_inspection = description->needs_inspection;
    session_set_turns(session, description->turns);
    if (!restore->is_wake)
        return;
    session->is_waking = true;
    session->run = restore->stored.session_run;
    session->replayed_run = description->replayed_run;
    session->changes = restore->stored.content.changes;
    history->last_run = restore->stored.last_run;
}

struct session_needs restore_needs(const struct restore *restore)
{
    return (struct session_needs){.packages = restore->job->dependencies,
                                  .modules = restore->description.modules};
}
