#include "pipeline/replay_check.h"

#include <inttypes.h>

#include "common/json.h"
#include "db/audit_read.h"
#include "db/checkpoints.h"
#include "job/result_view.h"

static bool is_field(const struct record *record, enum record_field field, const char *text)
{
    return text ? span_is(record->fields[field], text) : !record->fields[field].data;
}

/* `sandq replay` closes its session as a replay of the session.open, if the original was left
 * open. It pauses it in the same way. */
static bool is_own_step_of_replay(const struct job *job, const struct record *record)
{
    return (job->op == OP_CLOSE || job->op == OP_PAUSE) && record_op(record) == OP_OPEN;
}

/* An erased run has only the hash of its code left. Its replay is cancelled, and never runs. */
static const char *find_difference(const struct delivery *delivery, const struct record *record,
                                   const struct result_view *result)
{
    const struct job *job = &delivery->job;
    const char *op = job->session ? op_name(job->op) : NULL; /* As the audit stores it. */
    if (is_own_step_of_replay(job, record))
        return NULL;
    if (!is_field(record, RECORD_OP, op))
        return op && record->fields[RECORD_OP].data ? "op" : "session";
    if (record->fields[RECORD_ERASED_AT].data) {
        char hash[SHA256_HEX_SIZE];
        return is_field(record, RECORD_CODE_HASH, job_code_hash(job, hash)) ? NULL : "code";
    }
    return job_find_replay_difference(delivery->message, record->fields[RECORD_JOB],
                                      result->resolved_json);
}

static const char *copy_if_any(struct arena *arena, struct span text)
{
    return text.data ? arena_copy(arena, text) : NULL;
}

static struct original_run original_of(int64_t run, const struct record *record,
                                       const struct result_view *result, struct arena *arena)
{
    return (struct original_run){
        .run = run,
        .session_run = record_int(record, RECORD_SESSION_RUN) ?: run,
        .from_checkpoint = record_int(record, RECORD_FROM_CHECKPOINT),
        .from_session_run = record_int(record, RECORD_FROM_SESSION_RUN),
        .image_id = copy_if_any(arena, record->fields[RECORD_IMAGE]),
        .image_name = json_string(json_get(record_object(record, RECORD_JOB), "image"), arena).data,
        .image_fingerprint = copy_if_any(arena, span_of(result->image_fingerprint)),
        .version = copy_if_any(arena, span_of(result->version)),
    };
}

static bool has_other_limits(const struct job *job, const struct record *record)
{
    struct span recorded = record->fields[RECORD_LIMITS];
    for (const struct setting *limit = limit_settings; limit->name; limit++)
        if (limits_get(&job->limits, limit) != json_number(json_get(recorded, limit->name)))
            return true;
    return false;
}

static bool is_interactive(struct span checker)
{
    return span_is(json_get(checker, "interactive"), "true");
}

static void note_changes(const struct delivery *delivery, const struct record *record,
                         struct original_run *original)
{
    struct error ignored = {0};
    struct span sent = {0};
    if (delivery->job.session || !json_check(delivery->message, &sent, &ignored))
        return;
    struct span recorded = record_object(record, RECORD_JOB);
    struct span old_checker = json_get_non_null(recorded, "checker");
    struct span new_checker = json_get_non_null(sent, "checker");
    bool other_checker = !json_equal(old_checker, new_checker);
    original->has_other_input =
        other_checker && (is_interactive(old_checker) || is_interactive(new_checker));
    original->is_rejudged =
        other_checker || has_other_limits(&delivery->job, record) ||
        !json_equal(json_get_non_null(recorded, "compare"), json_get_non_null(sent, "compare"));
}

bool replay_find_original(const struct attempt *attempt, struct original_run *original,
                          struct arena *arena, struct outcome *outcome)
{
    const struct job *job = attempt->job;
    if (!job->replay_of || original->run)
        return true;
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record record = {0};
    if (attempt->db &&
        !record_read_from_pool(attempt->db, job->replay_of, &rows, &record, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    if (!is_field(&record, RECORD_TENANT, job->tenant)) {
        refusal_set(&outcome->deferred_refusal, STATUS_INVALID, "invalid_replay",
                    "replay_of: the audit has no run %" PRId64
                    " of the tenant \"%s\"; leave the field out",
                    job->replay_of, job->tenant);
        return true;
    }
    AUTO_ARENA struct arena scratch = {0};
    struct result_view result = result_view_decode(record_object(&record, RECORD_RESULT), &scratch);
    const char *difference = find_difference(attempt->delivery, &record, &result);
    if (difference) {
        refusal_set(&outcome->deferred_refusal, STATUS_INVALID, "invalid_replay",
                    "replay_of: `%s` is not that of run %" PRId64
                    "; leave `replay_of` out, or use `sandq replay`",
                    difference, job->replay_of);
        return true;
    }
    *original = original_of(job->replay_of, &record, &result, arena);
    note_changes(attempt->delivery, &record, original);
    return true;
}

/* Otherwise a turn could run new code on the image that a replayed session.open was given. */
void replay_check_step(const struct job *step, int64_t replayed_run, struct original_run *original,
                       struct refusal *refusal)
{
    if (refusal->code || original->session_run == replayed_run ||
        (step->op == OP_CLOSE && !step->replay_of))
        return;
    *original = (struct original_run){0};
    if (replayed_run)
        refusal_set(refusal, STATUS_INVALID, "invalid_replay",
                    "the session \"%s\" replays that of run %" PRId64
                    ", and takes only replays of its steps; open a session of your own",
                    step->session, replayed_run);
    else
        refusal_set(refusal, STATUS_INVALID, "invalid_replay",
                    "replay_of: the session \"%s\" is no replay; leave the field out",
                    step->session);
}

bool replay_check_paused_step(const struct attempt *attempt, int64_t checkpoint_id,
                              struct original_run *original, struct outcome *outcome)
{
    AUTO_ARENA struct arena arena = {0};
    struct span text = {0};
    struct checkpoint_description description = {0};
    if (!checkpoints_describe(attempt->db, checkpoint_id, &text, &arena, outcome->err))
        return outcome_postpone(outcome, NEXT_AWAIT_DATABASE);
    /* It has just woken or ended, so the step is routed again. */
    if (!text.data)
        return outcome_postpone(outcome, NEXT_RETRY);
    /* One that is damaged can never run again, and must still be closed. */
    if (description_decode(text, &description, &arena, &(struct error){0}))
        replay_check_step(attempt->job, description.replayed_run, original,
                          &outcome->deferred_refusal);
    return true;
}

bool replay_may_fork(const struct original_run *original, int64_t checkpoint_id,
                     const struct checkpoint_description *description)
{
    return !original->run || checkpoint_id == original->from_checkpoint ||
           (description->replayed_run && description->replayed_run == original->from_session_run);
}
