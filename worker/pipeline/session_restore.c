/* The stages of a restore that come before its container. restore_fill.c has the rest. */
#include "pipeline/session_restore.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "job/field_reader.h"
#include "pipeline/admission.h"
#include "pipeline/plan.h"
#include "pipeline/replay_check.h"
#include "pipeline/restore.h"

/* Most checkpoints come sooner than a step that has been put back is tried again. */
enum { FIRST_WAIT_MS = 500 };

static void refuse_unknown(struct restore *restore, struct refusal *refusal)
{
    if (restore->is_wake)
        refusal_set(refusal, STATUS_INVALID, "session_lost",
                    "%s has been erased; open the session with session.open", restore->subject);
    else
        refusal_set(
            refusal, STATUS_INVALID, "snapshot_not_found",
            "the tenant does not have %s; `sandq session snapshots` lists those that it has",
            restore->subject);
}

static bool decode_stored(struct restore *restore, struct error *err)
{
    struct checkpoint_content *content = &restore->stored.content;
    if (!manifest_decode(content->manifest, &restore->manifest, &restore->arena, err) ||
        !description_decode(content->description, &restore->description, &restore->arena, err))
        return false;
    if (!json_check(content->not_kept, &content->not_kept, err))
        return error_set(err, ERR_INVALID, "its list of what it lacks is no JSON");
    return true;
}

/* With all that they need, they can be more than an open may name. */
static bool add_packages(struct job *open, struct span resolved, struct error *err)
{
    struct field_reader in = {.arena = &open->arena, .err = err};
    return json_count(resolved) == 0 ||
           (field_texts(&in, resolved, &open->dependencies) &&
            packages_normalise(open->language->installer, open->dependencies, &open->arena, err));
}

/* Decoding it again applies the settings of today: its ceilings, and its languages. */
static bool decode_open(const struct config *config, struct restore *restore, struct error *err)
{
    struct delivery *delivery = restore->delivery;
    const struct checkpoint_description *description = &restore->description;
    struct stored_open stored = {.request = description->request,
                                 .fork = restore->is_wake ? (struct span){0} : delivery->message};
    open_request_compose(&stored, &delivery->job, &restore->message);
    if (!job_decode(&restore->open, buf_span(&restore->message), delivery->job.id, config, err) ||
        !add_packages(&restore->open, description->resolved, err))
        return false;
    if (restore->is_wake) {
        restore->job = &restore->open;
        job_inherit_context(restore->job, description->user_id, description->agent_id);
        text_format(restore->job->fingerprint, SHA256_HEX_SIZE, "%s", description->fingerprint);
    } else {
        admission_check_added_variables(delivery->job.env, admission_policy(&restore->open, config),
                                        &restore->refusal);
        restore->job = &delivery->job;
        open_request_adopt(restore->job, &restore->open);
    }
    return true;
}

static void examine(const struct attempt *attempt, struct restore *restore)
{
    struct error err = {0};
    if (!attempt->db)
        refusal_set(&restore->refusal, STATUS_INVALID, "invalid_job",
                    "from: snapshots need the database, so there are none with --local");
    else if (!restore->stored.id)
        refuse_unknown(restore, &restore->refusal);
    else if (!decode_stored(restore, &err))
        restore_refuse(restore, &err, &restore->refusal);
    else if (!restore->is_wake && !replay_may_fork(&restore->delivery->original, restore->stored.id,
                                                   &restore->description))
        refusal_set(&restore->refusal, STATUS_INVALID, "invalid_replay",
                    "replay_of: %s is not what run %" PRId64
                    " was opened from; leave `replay_of` out, or use `sandq replay`",
                    restore->subject, restore->delivery->original.run);
    else if (!decode_open(attempt->config, restore, &err))
        refusal_set(&restore->refusal, STATUS_INVALID, "invalid_job",
                    "the settings of %s are no longer valid: %s", restore->subject, err.message);
}

static bool find(const struct attempt *attempt, struct delivery *delivery, const char *name,
                 struct outcome *outcome)
{
    struct restore *restore = must_alloc(sizeof *restore);
    restore->delivery = delivery;
    restore->is_wake = name != delivery->job.from;
    text_format(restore->subject, sizeof restore->subject, "the %s \"%s\"",
                starts_with(name, AUTOMATIC_CHECKPOINT_PREFIX) ? "checkpoint" : "snapshot", name);
    if (attempt->db && !checkpoints_find(attempt->db, delivery->job.tenant, name, &restore->stored,
                                         &restore->arena, outcome->err)) {
        restore_free(restore);
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    }
    examine(attempt, restore);
    delivery->restore = restore;
    return true;
}

bool restore_find_for_fork(const struct attempt *attempt, struct delivery *delivery,
                           struct outcome *outcome)
{
    return !delivery->job.from || delivery->restore ||
           find(attempt, delivery, delivery->job.from, outcome);
}

bool restore_find_for_wake(const struct attempt *attempt, struct delivery *delivery,
                           int64_t session_run, struct outcome *outcome)
{
    char name[AUTOMATIC_NAME_SIZE];
    automatic_checkpoint_name(session_run, name);
    if (!delivery->restore && !find(attempt, delivery, name, outcome))
        return false;
    if (!outcome->deferred_refusal.code)
        outcome->deferred_refusal = delivery->restore->refusal;
    return true;
}

struct attempt restore_attempt(const struct attempt *attempt)
{
    struct attempt open = *attempt;
    const struct restore *restore = attempt->delivery->restore;
    if (restore && restore->job)
        open.job = restore->job;
    return open;
}

/* As a replay does, which may name an image by its id. */
static struct original_run pin_image(const struct checkpoint_description *description)
{
    return (struct original_run){.image_id = description->image_id,
                                 .version = *description->version ? description->version : NULL};
}

/* A replay keeps its right to a retired image as it wakes. A fork of one has that right only if it
 * is a replay too, of a fork that ran on this image. */
static struct original_run inherit_right_to_image(const struct config *config,
                                                  struct restore *restore)
{
    const struct checkpoint_description *description = &restore->description;
    const char *of_original = restore->delivery->original.image_fingerprint;
    if (!description->replayed_run ||
        !(restore->is_wake || span_is(span_of(of_original), description->image_fingerprint)))
        return (struct original_run){0};
    /* Its open may have had the id that the image has in Docker's other store. */
    if (!admission_permits_image(restore->job, config))
        restore->job->image = description->image_id;
    struct original_run pinned = pin_image(description);
    pinned.image_fingerprint = description->image_fingerprint;
    return pinned;
}

static bool plan_on_stored_image(const struct attempt *attempt, const struct restore *restore,
                                 struct sandbox_spec *spec, struct outcome *outcome)
{
    struct original_run pinned = pin_image(&restore->description);
    struct job job = *restore->job;
    job.image = pinned.image_id;
    struct attempt open = *attempt;
    open.job = &job;
    return plan_sandbox(&open, &job, &pinned, spec, outcome);
}

/* Compiled code and saved functions need the same interpreter, up to its patch level. */
static bool is_same_series(const char *left, const char *right)
{
    size_t len = strcspn(left, ".");
    if (left[len])
        len += 1 + strcspn(left + len + 1, ".");
    return strncmp(left, right, len) == 0 && (!right[len] || right[len] == '.');
}

static void accept_other_image(struct restore *restore, const struct sandbox_spec *spec,
                               struct refusal *refusal)
{
    const struct checkpoint_description *description = &restore->description;
    restore->has_other_image = true;
    if (!is_same_series(description->version, spec->version))
        refusal_set(refusal, STATUS_SYSTEM_ERROR, "image_unavailable",
                    "%s was taken on the image %s with the version \"%s\", which this worker "
                    "lacks, and the image of that name now has \"%s\"; open a new session, or have "
                    "the operator load the old image",
                    restore->subject, description->image_id, description->version, spec->version);
}

bool restore_plan(const struct attempt *attempt, struct restore *restore, struct sandbox_spec *spec,
                  struct outcome *outcome)
{
    const struct checkpoint_description *description = &restore->description;
    struct refusal *refusal = &outcome->deferred_refusal;
    if (!refusal->code)
        *refusal = restore->refusal;
    if (refusal->code)
        return true;
    struct attempt open = restore_attempt(attempt);
    struct original_run original = inherit_right_to_image(attempt->config, restore);
    restore->has_other_image = false;
    if (!plan_sandbox(&open, restore->job, &original, spec, outcome))
        return false;
    struct refusal by_name = *refusal;
    if (by_name.code ? strcmp(by_name.code, "image_not_permitted") == 0
                     : strcmp(spec->image.fingerprint, description->image_fingerprint) == 0)
        return true;

    struct sandbox_spec on_stored;
    *refusal = (struct refusal){0};
    if (!plan_on_stored_image(attempt, restore, &on_stored, outcome))
        return false;
    if (!refusal->code) {
        *spec = on_stored;
        return true;
    }
    *refusal = by_name;
    if (!refusal->code)
        accept_other_image(restore, spec, refusal);
    return true;
}

/* Only what could never fit. Whether the rest does, the container shows. */
static bool check_fit(const struct restore *restore, struct error *err)
{
    const struct manifest *manifest = &restore->manifest;
    uint32_t limit_mb = session_limit_for(restore->job);
    uint64_t bytes = 0;
    for (size_t i = manifest->variable_count; i < manifest->count; i++)
        bytes += manifest->chunks[i].size;
    if (bytes / MIB < limit_mb)
        return true;
    return error_set(err, ERR_NO_MEMORY,
                     "its files take %" PRIu64
                     " MB, and count against limits.memory_mb, which is %u",
                     bytes / MIB, restore->job->limits.memory_mb);
}

static int compare_blobs(const void *left, const void *right)
{
    return strcmp(((const struct blob_info *)left)->hash, ((const struct blob_info *)right)->hash);
}

static struct blob_lease *lease_chunks(const struct attempt *attempt,
                                       const struct manifest *manifest, struct error *err)
{
    AUTO_FREE struct blob_info *blobs = must_alloc((manifest->count + 1) * sizeof *blobs);
    for (size_t i = 0; i < manifest->count; i++) {
        blobs[i] = (struct blob_info){.size = manifest->chunks[i].size, .of_checkpoint = true};
        sha256_to_hex(manifest->chunks[i].hash, blobs[i].hash);
    }
    qsort(blobs, manifest->count, sizeof *blobs, compare_blobs);
    size_t count = 0;
    for (size_t i = 0; i < manifest->count; i++)
        if (count == 0 || compare_blobs(&blobs[count - 1], &blobs[i]) != 0)
            blobs[count++] = blobs[i];
    return blob_cache_lease(attempt->services->blob_cache, attempt->job->tenant, blobs, count, err);
}

/* Its chunks are also gone if it has been deleted or replaced since it was found. */
static bool fail_for_lost_chunk(const struct attempt *attempt, struct restore *restore,
                                struct outcome *outcome)
{
    bool exists = false;
    if (!checkpoints_exists(attempt->db, restore->stored.id, &exists, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    if (!exists)
        return outcome_fail(outcome, STATUS_INVALID, "snapshot_not_found",
                            "%s was deleted or replaced as it was read; send the step again",
                            restore->subject);
    error_format(outcome->err, ERR_INVALID, "one of its chunks is missing or altered");
    return restore_fail(restore, outcome);
}

static bool handle_fetch_failure(const struct attempt *attempt, struct restore *restore,
                                 struct outcome *outcome)
{
    enum error_code code = outcome->err->code;
    if (code == ERR_NOT_FOUND)
        return fail_for_lost_chunk(attempt, restore, outcome);
    if (code == ERR_TOO_LARGE)
        return outcome_fail(outcome, STATUS_REJECTED, "checkpoint_too_large",
                            "%s is larger than the worker's cache; have the operator raise "
                            "blobs.cache_mb",
                            restore->subject);
    if (code == ERR_SYSTEM || delivery_is_overdue(attempt->delivery)) {
        outcome->err->code = ERR_SYSTEM;
        return restore_fail(restore, outcome);
    }
    restore->delivery->blobs.waited = true;
    return outcome_suspend(outcome, NEXT_WAIT);
}

static bool record_origin(const struct attempt *attempt, struct restore *restore,
                          struct outcome *outcome)
{
    int64_t run = attempt->delivery->row.run;
    if (restore->is_wake || restore->recorded_run == run)
        return true;
    if (!checkpoints_record_fork(attempt->db, run, &restore->stored, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    restore->recorded_run = run;
    return true;
}

bool restore_fetch(const struct attempt *attempt, struct restore *restore, struct outcome *outcome)
{
    const struct refusal *refusal = &restore->refusal;
    if (refusal->code)
        return outcome_fail(outcome, refusal->status, refusal->code, "%s", refusal->message);
    if (!record_origin(attempt, restore, outcome))
        return false;
    if (!check_fit(restore, outcome->err))
        return restore_fail(restore, outcome);
    int64_t deadline_ms = clock_ms() + (restore->lease ? 0 : FIRST_WAIT_MS);
    if (!restore->lease)
        restore->lease = lease_chunks(attempt, &restore->manifest, outcome->err);
    if (!restore->lease || !blob_lease_await(restore->lease, deadline_ms, outcome->err))
        return handle_fetch_failure(attempt, restore, outcome);
    return true;
}

struct restore_losses restore_list_losses(const struct restore *restore)
{
    return (struct restore_losses){
        .not_kept = buf_span(&restore->not_kept),
        .inner_work = restore->description.inner_work,
        .lost_variables = restore->lost_variables,
        .previous_image = restore->has_other_image ? restore->description.image_id : NULL,
        .notes = restore->description.notes,
    };
}
