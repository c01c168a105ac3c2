#include "session/checkpoint.h"

#include <string.h>

#include "blob/quota.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/thread.h"
#include "db/checkpoints.h"
#include "job/field_reader.h"
#include "session/archive_call.h"
#include "session/checkpoint_description.h"
#include "session/chunk_cutter.h"
#include "session/packages.h"
#include "session/variables.h"

enum { MAX_ANCESTORS = 10000, MOST_TRIES = 3, LOCK_PAUSE_MS = 2, NAMES_TIMEOUT_MS = 3000 };

/* One try at a checkpoint. */
struct taking {
    struct checkpoint_draft draft;
    struct chunk_cutter cutter;
    size_t variable_count; /* Of the draft's chunks. */
    struct variables_report variables;
    bool lost_variables;
    struct not_kept not_kept;
};

void checkpoint_report_free(struct checkpoint_report *report)
{
    buf_free(&report->not_kept);
    arena_free(&report->arena);
}

static bool add_cut_chunk(struct taking *taking, struct error *err)
{
    struct span chunk = buf_span(&taking->cutter.chunk);
    bool ok = chunk.len == 0 ||
              (draft_check(&taking->draft, err) &&
               draft_add_bytes(&taking->draft, (struct digest){0}, digest_of(chunk), chunk, err));
    buf_truncate(&taking->cutter.chunk, 0);
    return ok;
}

static bool take_variable_bytes(void *context, struct span bytes, struct error *err)
{
    struct taking *taking = context;
    held_secrets_scan(&taking->draft.secrets, bytes);
    while (bytes.len)
        if (chunk_cutter_take(&taking->cutter, &bytes) && !add_cut_chunk(taking, err))
            return false;
    return true;
}

static bool save_variables(struct taking *taking, struct error *err)
{
    const struct checkpoint_request *request = taking->draft.request;
    struct variables_sink sink = {
        .write = take_variable_bytes,
        .context = taking,
        .max_bytes = checkpoint_max_bytes(request->config),
        .memory_mb = request->memory_mb,
        /* What is left is for the files, even if the variables are given up. */
        .timeout_ms = (uint32_t)MAX(clock_left_ms(request->deadline_ms) / 2, 1),
        .cancel_fd = request->cancel_fd,
    };
    switch (session_save_variables(taking->draft.session, &sink, &taking->variables, err)) {
    case SAVE_DONE:
        not_kept_add_all(&taking->not_kept, taking->variables.not_kept);
        taking->lost_variables = taking->variables.state_lost || taking->variables.not_kept.count;
        return add_cut_chunk(taking, err);
    case SAVE_OVERTAKEN:
        return error_set(err, ERR_CONFLICT, "a step has overtaken it, or it was cancelled");
    case SAVE_SKIPPED:
        if (err->code != ERR_NO_MEMORY && err->code != ERR_UNAVAILABLE)
            err->code = ERR_TOO_LARGE;
        return false;
    default:
        if (sandbox_has_ended(taking->draft.session->box))
            err->code = ERR_SYSTEM;
        return false;
    }
}

static bool drop_bytes(void *context, struct span bytes, struct error *err)
{
    (void)context;
    (void)bytes;
    (void)err;
    return true;
}

/* An interpreter that does not answer must not cost the session its files. */
static void name_all_variables(struct taking *taking)
{
    const struct checkpoint_request *request = taking->draft.request;
    struct variables_sink sink = {.write = drop_bytes,
                                  .max_bytes = KIB,
                                  .memory_mb = request->memory_mb,
                                  .timeout_ms = NAMES_TIMEOUT_MS,
                                  .cancel_fd = request->cancel_fd,
                                  .names_only = true};
    struct error ignored = {0};
    variables_report_free(&taking->variables);
    if (session_save_variables(taking->draft.session, &sink, &taking->variables, &ignored) !=
        SAVE_DONE)
        not_kept_add(&taking->not_kept, (struct strings){0}, span_of("(all variables)"));
    not_kept_add_all(&taking->not_kept, taking->variables.not_kept);
}

static bool add_variables(struct taking *taking, struct error *err)
{
    if (save_variables(taking, err)) {
        taking->variable_count = taking->draft.chunks.len / sizeof(struct manifest_chunk);
        return true;
    }
    if (!taking->draft.request->may_lose_variables ||
        (err->code != ERR_TOO_LARGE && err->code != ERR_NO_MEMORY))
        return false;
    draft_rewind(&taking->draft, (struct draft_mark){0});
    not_kept_free(&taking->not_kept);
    name_all_variables(taking);
    taking->lost_variables = true;
    return true;
}

static void describe(const struct taking *taking, struct buf *out)
{
    struct session *session = taking->draft.session;
    const struct checkpoint_request *request = taking->draft.request;
    AUTO_BUF struct buf resolved = {0};
    AUTO_BUF struct buf turns = {0};
    AUTO_ARENA struct arena arena = {0};
    struct package_set packages = {0};
    const struct session_volume *own = session_volume_for(session, session->language);
    session_copy_resolved(session, own, &resolved);
    session_copy_packages(session, own, &packages);
    if (!request->snapshot)
        session_copy_turns(session, &turns);
    struct checkpoint_description description = {
        .request = buf_span(&session->history.request),
        .resolved = resolved.len ? buf_span(&resolved) : (struct span){0},
        .notes = request->notes,
        .named_packages = packages.required,
        .optional_packages = packages.optional,
        .other_packages = session_list_other_resolved(session, own, &arena),
        .modules = taking->variables.modules,
        .held_secrets = held_secrets_list(&taking->draft.secrets, &arena),
        .image_id = session->spec.image.id,
        .image_fingerprint = session->spec.image.fingerprint,
        .version = session->spec.version,
        .fingerprint = session->fingerprint,
        .user_id = session->user_id,
        .agent_id = session->agent_id,
        .turns = buf_span(&turns),
        .interpreters = taking->variables.interpreters,
        .replayed_run = session->replayed_run,
        .inner_work = taking->variables.inner_work,
        .needs_inspection = session->needs_inspection,
        .lost_variables = taking->lost_variables,
    };
    description_encode(&description, out);
    package_set_free(&packages);
}

static struct new_checkpoint begin_row(const struct session *session,
                                       const struct checkpoint_request *request)
{
    const struct buf *ancestors = &session->history.ancestors;
    return (struct new_checkpoint){
        .session = session->key,
        .session_run = session->run,
        .last_run = MAX(session->history.last_run, session->run),
        .worker = request->worker,
        .language = session->language->name,
        .user_id = session->user_id,
        .agent_id = session->agent_id,
        .snapshot = request->snapshot,
        .step_id = request->step_id,
        .quota = blob_quota(request->config, session->key.tenant),
        .max_snapshots = request->config->sessions.max_snapshots,
        .content.lineage = ancestors->len ? buf_span(ancestors) : (struct span){0},
        .uploads = buf_span(&session->history.uploads),
    };
}

static void list_chunks(const struct taking *taking, struct buf *encoded, struct buf *hashes)
{
    struct manifest manifest = {
        .chunks = (const struct manifest_chunk *)(const void *)taking->draft.chunks.data,
        .count = taking->draft.chunks.len / sizeof *manifest.chunks,
        .variable_count = taking->variable_count,
    };
    manifest_encode(&manifest, encoded);
    hashes->max = manifest.count * SHA256_SIZE;
    for (size_t i = 0; i < manifest.count; i++)
        buf_add(hashes, manifest.chunks[i].hash, SHA256_SIZE);
}

static bool commit(const struct taking *taking, struct checkpoint_report *report,
                   struct buf *missing, struct error *err)
{
    const struct checkpoint_draft *draft = &taking->draft;
    const struct checkpoint_request *request = draft->request;
    AUTO_BUF struct buf description = {0};
    AUTO_BUF struct buf manifest = {0};
    AUTO_BUF struct buf hashes = {0};
    describe(taking, &description);
    list_chunks(taking, &manifest, &hashes);
    not_kept_encode(&taking->not_kept, &report->not_kept);
    report->lost_variables = taking->lost_variables;
    report->inner_work = taking->variables.inner_work;

    struct new_checkpoint row = begin_row(draft->session, request);
    row.content.description = buf_span(&description);
    row.content.manifest = buf_span(&manifest);
    row.content.not_kept = buf_span(&report->not_kept);
    row.content.size = draft->size + description.len + manifest.len + report->not_kept.len;
    row.content.changes = draft->changes;
    row.hashes = buf_span(&hashes);
    if (description.overflowed)
        return error_set(err, ERR_TOO_LARGE, "the session has too many packages or secrets");
    if (!draft_check(draft, err))
        return false;
    return checkpoints_commit(request->db, &row, missing, err);
}

static void report_needs(const struct taking *taking, struct checkpoint_report *report)
{
    AUTO_BUF struct buf resolved = {0};
    struct session *session = taking->draft.session;
    session_copy_resolved(session, session_volume_for(session, session->language), &resolved);
    struct field_reader in = {.arena = &report->arena, .err = &(struct error){0}};
    if (resolved.len && !field_texts(&in, buf_span(&resolved), &report->packages))
        report->packages = (struct strings){0};
    arena_append_copies(&report->arena, &report->modules, taking->variables.modules);
}

static void forget_uploads(struct checkpoint_history *history)
{
    buf_free(&history->uploads);
    history->uploaded_bytes = 0;
}

/* What a try that fails has stored is remembered, so even a busy session gets there in the end. */
static bool try_once(const struct checkpoint_draft *empty, struct checkpoint_report *report,
                     struct error *err)
{
    struct checkpoint_history *history = &empty->session->history;
    struct taking taking = {.draft = *empty};
    taking.draft.secrets = held_secrets_watch(empty->session->secret_values);
    AUTO_BUF struct buf missing = {0};
    bool ok = add_variables(&taking, err) && archive_save(&taking.draft, &taking.not_kept, err) &&
              commit(&taking, report, &missing, err);
    if (ok) {
        buf_free(&history->known);
        forget_uploads(history);
        report_needs(&taking, report);
    }
    history_learn(history, buf_span(&taking.draft.learned));
    if (missing.len)
        history_forget(history, buf_span(&missing));
    draft_free(&taking.draft);
    buf_free(&taking.cutter.chunk);
    variables_report_free(&taking.variables);
    not_kept_free(&taking.not_kept);
    return ok;
}

/* Otherwise a session whose checkpoints all fail could fill the store, until its chunks expire. */
static bool bound_uploads(const struct checkpoint_draft *draft, struct error *err)
{
    struct checkpoint_history *history = &draft->session->history;
    if (history->uploaded_bytes <= 2 * checkpoint_max_bytes(draft->request->config))
        return true;
    if (!checkpoints_release_uploads(draft->request->db, draft->session->key.tenant,
                                     buf_span(&history->uploads), err))
        return false;
    forget_uploads(history);
    return true;
}

static bool take_with_lock(struct checkpoint_draft *draft, struct checkpoint_report *report,
                           struct error *err)
{
    const struct checkpoint_request *request = draft->request;
    if (json_count(draft->row->content.lineage) >= MAX_ANCESTORS)
        return error_set(err, ERR_TOO_LARGE,
                         "the session comes from a chain of %d forks; open a new one",
                         MAX_ANCESTORS);
    if (request->snapshot &&
        !checkpoints_find_room(request->db, draft->row, &draft->quota_room, err))
        return false;
    if (!bound_uploads(draft, err))
        return false;
    /* A chunk is gone if the snapshots that had it were deleted. */
    for (int tries = 1; !try_once(draft, report, err); tries++) {
        if (err->code != ERR_NOT_FOUND)
            return false;
        if (tries == MOST_TRIES) {
            err->code = ERR_SYSTEM;
            return false;
        }
    }
    return true;
}

bool checkpoint_take(struct session *session, const struct checkpoint_request *request,
                     struct checkpoint_report *report, struct error *err)
{
    struct checkpoint_draft draft = {.session = session,
                                     .request = request,
                                     .changes = request->changes,
                                     .quota_room = UINT64_MAX};
    while (pthread_mutex_trylock(&session->history.mutex) != 0) {
        if (!draft_check(&draft, err))
            return false;
        clock_sleep_ms(LOCK_PAUSE_MS);
    }
    /* Once for each step, or a process that kept changing a file would never lose its weight. */
    if (!request->yields || request->changes != session->weight_lent_at_changes)
        session_lend_weight(session);
    session->weight_lent_at_changes = request->changes;
    struct new_checkpoint row = begin_row(session, request);
    draft.row = &row;
    bool ok = take_with_lock(&draft, report, err);
    pthread_mutex_unlock(&session->history.mutex);
    return ok;
}
