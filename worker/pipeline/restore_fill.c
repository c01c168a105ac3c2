/* The stage of a restore that gives a new session what its checkpoint holds. */
#include "common/json.h"
#include "pipeline/inspection.h"
#include "pipeline/packages.h"
#include "pipeline/restore.h"
#include "pipeline/session_restore.h"
#include "pipeline/session_steps.h"
#include "session/archive_call.h"
#include "session/notices.h"
#include "session/packages.h"
#include "session/variables.h"

enum { LOAD_TIMEOUT_MS = 120000 };
/* Interpreters start and load one after another. */
enum { FURTHER_INTERPRETER_MS = 5000 };

/* Gives the chunks from `next` to `end`, one at a time. */
struct chunk_reader {
    const struct restore *restore;
    size_t next, end;
    uint64_t next_offset; /* Of `next`, among the variables' bytes. */
    struct buf chunk;
};

static bool read_chunk(void *context, struct span *chunk, struct error *err)
{
    struct chunk_reader *reader = context;
    *chunk = (struct span){0};
    if (reader->next == reader->end)
        return true;
    const struct manifest_chunk *listed = &reader->restore->manifest.chunks[reader->next++];
    const struct blob_opener *opener = blob_lease_opener(reader->restore->lease);
    char name[SHA256_HEX_SIZE];
    sha256_to_hex(listed->hash, name);
    AUTO_FD int fd = opener->open(opener->context, name, err);
    if (fd < 0)
        return false;
    buf_truncate(&reader->chunk, 0);
    reader->chunk.max = MAX_CHUNK_BYTES;
    if (!buf_fill(&reader->chunk, fd))
        return error_set(err, ERR_SYSTEM, "cannot read the worker's copy of a chunk: %m");
    if (reader->chunk.len != listed->size)
        return error_set(err, ERR_INVALID, "a chunk does not have the size that its manifest says");
    *chunk = buf_span(&reader->chunk);
    return true;
}

static bool read_variables(void *context, uint64_t offset, struct span *piece, struct error *err)
{
    struct chunk_reader *reader = context;
    const struct manifest_chunk *chunks = reader->restore->manifest.chunks;
    if (offset < reader->next_offset) {
        reader->next = 0;
        reader->next_offset = 0;
    }
    while (reader->next < reader->end && offset >= reader->next_offset + chunks[reader->next].size)
        reader->next_offset += chunks[reader->next++].size;
    if (!read_chunk(reader, piece, err))
        return false;
    uint64_t skipped_bytes = MIN(offset - reader->next_offset, piece->len);
    reader->next_offset += piece->len;
    span_take(piece, skipped_bytes);
    return true;
}

static bool load_files(const struct restore *restore, struct session *session,
                       struct not_kept *not_kept, struct error *err)
{
    const struct manifest *manifest = &restore->manifest;
    struct chunk_reader reader = {
        .restore = restore, .next = manifest->variable_count, .end = manifest->count};
    struct archive_source source = {
        .read = read_chunk, .context = &reader, .cancel_fd = restore->delivery->cancel_fd};
    bool ok = archive_load(session, &source, not_kept, err);
    buf_free(&reader.chunk);
    return ok;
}

static bool inspect_files(const struct attempt *attempt, const struct restore *restore,
                          struct session *session, struct variables_source *source,
                          struct error *err)
{
    for (size_t i = 0; i < source->interpreters.count; i++)
        if (source->interpreters.items[i].state_bytes &&
            !inspect_restored_files(attempt, restore->job, session, session->interpreters.items[i],
                                    &source->refuses_own_modules[i], err))
            return false;
    return true;
}

static bool load_variables(const struct attempt *attempt, struct restore *restore,
                           struct session *session, struct not_kept *not_kept, struct error *err)
{
    struct chunk_reader reader = {.restore = restore, .end = restore->manifest.variable_count};
    uint32_t further = (uint32_t)restore->description.interpreters.count - 1;
    struct variables_source source = {.read = read_variables,
                                      .context = &reader,
                                      .interpreters = restore->description.interpreters,
                                      .timeout_ms =
                                          LOAD_TIMEOUT_MS + further * FURTHER_INTERPRETER_MS,
                                      .cancel_fd = restore->delivery->cancel_fd};
    AUTO_VARIABLES_REPORT struct variables_report report = {0};
    bool ok = session_restore_interpreters(session, attempt->config, source.interpreters, err) &&
              (reader.end == 0 || (inspect_files(attempt, restore, session, &source, err) &&
                                   session_load_variables(session, &source, &report, err)));
    buf_free(&reader.chunk);
    not_kept_add_all(not_kept, report.not_kept);
    restore->lost_variables =
        restore->description.lost_variables || report.not_kept.count || report.state_lost;
    return ok;
}

static void add_stored_names(struct span stored, struct not_kept *not_kept)
{
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members name = {.rest = stored}; json_next(&name);)
        if (json_type_of(name.value) == JSON_STRING)
            not_kept_add(not_kept, (struct strings){0}, json_string(name.value, &arena));
}

static bool load(const struct attempt *attempt, struct restore *restore, struct session *session,
                 struct outcome *outcome)
{
    AUTO_NOT_KEPT struct not_kept not_kept = {0};
    add_stored_names(restore->stored.content.not_kept, &not_kept);
    session_allow_memory(session, session_limit_mb(session));
    if (load_files(restore, session, &not_kept, outcome->err) &&
        load_variables(attempt, restore, session, &not_kept, outcome->err)) {
        not_kept_encode(&not_kept, &restore->not_kept);
        session_refresh_usage(session);
        session_allow_memory(session, session_allowance_mb(session));
        return true;
    }
    if (!delivery_is_cancelled(attempt->delivery))
        return restore_fail(restore, outcome);
    result_cancel(&outcome->result);
    return false;
}

static bool add_other_packages(const struct attempt *attempt, struct restore *restore,
                               struct session *session, struct outcome *outcome)
{
    struct job job = *restore->job;
    struct attempt open = *attempt;
    open.job = &job;
    for (size_t i = 0; i < PACKAGE_SYNTAXES; i++) {
        const struct installer *installer = session->spec.other_installers[i];
        if (!installer)
            continue;
        job.dependencies = packages_in_syntax(installer->syntax,
                                              restore->description.other_packages, &outcome->arena);
        if (!packages_add_to_volume(&open, &restore->other_packages[i],
                                    &restore->delivery->inspection.findings, session,
                                    &session->volumes[i], outcome))
            return false;
    }
    return true;
}

static bool add_packages(const struct attempt *attempt, struct restore *restore,
                         struct session *session, struct outcome *outcome)
{
    struct delivery *delivery = restore->delivery;
    struct job_packages *packages = restore->is_wake ? &restore->packages : &delivery->packages;
    struct attempt open = *attempt;
    open.job = restore->job;
    if (!packages_add_to_session(&open, packages, &delivery->inspection.findings, session,
                                 outcome) ||
        !add_other_packages(attempt, restore, session, outcome)) {
        delivery->blobs.waited = true; /* So its deadline no longer counts. */
        return false;
    }
    struct package_set named = {.required = restore->description.named_packages,
                                .optional = restore->description.optional_packages};
    session_remember_packages(session, session_volume_for(session, session->language), &named);
    return true;
}

bool restore_fill(const struct attempt *attempt, struct restore *restore, struct session *session,
                  struct outcome *outcome)
{
    /* A copy of this step may have begun the session, before the snapshot was replaced. */
    if (session->history.restored_id != restore->stored.id)
        return outcome_fail(outcome, STATUS_INVALID, "snapshot_not_found",
                            "%s was replaced as it was read; send the step again",
                            restore->subject);
    if (!add_packages(attempt, restore, session, outcome) ||
        !step_charge_limit(attempt, session, outcome) || !load(attempt, restore, session, outcome))
        return false;
    blob_lease_end(restore->lease);
    restore->lease = NULL;
    struct restore_losses losses = restore_list_losses(restore);
    outcome->result.previous_image = losses.previous_image;
    if (!restore->is_wake)
        outcome->result.not_kept = losses.not_kept;
    if (!restore->is_wake && losses.lost_variables)
        session_notices_keep_not_kept(attempt->services->sessions, session, losses.not_kept);
    return true;
}
