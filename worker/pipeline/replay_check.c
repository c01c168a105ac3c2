/* Any sender can set `replay_of`, which opens an image that is no longer permitted, and makes
 * `erase` reach the job. So it counts only if the job repeats the run that it names. */
#include <inttypes.h>
#include <string.h>

#include "common/json.h"
#include "db/record.h"
#include "pipeline/attempt.h"

static bool is_field(const struct record *record, enum record_field field, const char *text)
{
    return text ? span_is(record->fields[field], text) : !record->fields[field].data;
}

/* `sandq replay` closes its session as a replay of the opening, if the original was left open. */
static bool closes_session_of(const struct job *job, const struct record *original)
{
    return job->op == OP_CLOSE && is_field(original, RECORD_OP, op_name(OP_OPEN));
}

/* An erased run has only the hash of its code left. Its replay is cancelled, and never runs. */
static const char *find_difference(const struct delivery *delivery, const struct record *original)
{
    const struct job *job = &delivery->job;
    if (closes_session_of(job, original))
        return NULL;
    if (!is_field(original, RECORD_OP, job->session ? op_name(job->op) : NULL))
        return job->session && original->fields[RECORD_OP].data ? "op" : "session";
    if (original->fields[RECORD_ERASED_AT].data) {
        char hash[SHA256_HEX_SIZE];
        return is_field(original, RECORD_CODE_HASH, job_code_hash(job, hash)) ? NULL : "code";
    }
    struct span packages = json_get(record_object(original, RECORD_RESULT), "dependencies");
    return job_find_replay_difference(delivery->message, original->fields[RECORD_JOB],
                                      json_get(packages, "resolved"));
}

static void remember(struct delivery *delivery, const struct record *original)
{
    struct arena *arena = &delivery->job.arena;
    struct span image = original->fields[RECORD_IMAGE];
    struct span result = record_object(original, RECORD_RESULT);
    delivery->original = (struct original_run){
        .run = delivery->job.replay_of,
        .session_run = record_int(original, RECORD_SESSION_RUN) ?: delivery->job.replay_of,
        .image_id = image.data ? arena_copy(arena, image) : NULL,
        .image_name =
            json_string(json_get(record_object(original, RECORD_JOB), "image"), arena).data,
        .image_fingerprint = json_string(json_get(result, "image_fingerprint"), arena).data,
    };
}

bool replay_find_original(struct attempt *attempt)
{
    struct delivery *delivery = attempt->delivery;
    const struct job *job = attempt->job;
    if (!job->replay_of || delivery->original.run)
        return true;
    AUTO_ROWS struct db_rows *rows = NULL;
    struct record original = {0};
    struct db_pool *db = attempt->pipeline->db;
    if (db && !record_read_from_pool(db, job->replay_of, &rows, &original, attempt->err))
        return attempt_defer(attempt, NEXT_AWAIT_DATABASE);

    const char *difference = NULL;
    if (!is_field(&original, RECORD_TENANT, job->tenant))
        result_fail(&attempt->deferred_refusal, STATUS_INVALID, "invalid_replay",
                    "replay_of: the audit has no run %" PRId64
                    " of the tenant \"%s\"; leave the field out",
                    job->replay_of, job->tenant);
    else if ((difference = find_difference(delivery, &original)))
        result_fail(&attempt->deferred_refusal, STATUS_INVALID, "invalid_replay",
                    "replay_of: `%s` is not that of run %" PRId64
                    "; leave `replay_of` out, or use `sandq replay`",
                    difference, job->replay_of);
    else
        remember(delivery, &original);
    return true;
}

/* Otherwise a turn could run new code on the image that a replayed opening was given. */
void replay_check_step(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    int64_t replayed = attempt->session->replayed_run;
    if (attempt->delivery->original.session_run == replayed ||
        (job->op == OP_CLOSE && !job->replay_of))
        return;
    attempt->delivery->original = (struct original_run){0};
    if (replayed)
        result_fail(&attempt->deferred_refusal, STATUS_INVALID, "invalid_replay",
                    "the session \"%s\" replays that of run %" PRId64
                    ", and takes only replays of its steps; open a session of your own",
                    job->session, replayed);
    else
        result_fail(&attempt->deferred_refusal, STATUS_INVALID, "invalid_replay",
                    "replay_of: the session \"%s\" is no replay; leave the field out",
                    job->session);
}

bool replay_is_on_own_image(const struct attempt *attempt)
{
    const char *own = attempt->delivery->original.image_id;
    return own && attempt->job->image && strcmp(own, attempt->job->image) == 0;
}
