/* Whether a job may run at all. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/glob.h"
#include "common/log.h"
#include "common/thread.h"
#include "pipeline/attempt.h"

static void decode(struct ticket *ticket, const struct config *config)
{
    struct error *fault = &ticket->fault;
    struct origin origin = {ticket->message_id, ticket->sender, ticket->vouched_tenant};
    bool valid = job_decode_from(&ticket->job, ticket->message, &origin, config, fault);
    ticket->decoded = true;
    ticket->reply.max = config_max_message(config);
    if (ticket->message_size > config_max_message(config))
        error_format(fault, ERR_TOO_LARGE,
                     "the job has %" PRIu64
                     " bytes, and the most is %u MiB; send less, or have the "
                     "operator raise queue.max_message_mb",
                     ticket->message_size, config->queue.max_message_mb);
    else if (valid && ticket->replies_to_own_queue)
        error_format(fault, ERR_INVALID,
                     "reply_to names one of sandq's own queues; name your own, or leave it out");
}

bool step_decode(struct passage *passage)
{
    struct ticket *ticket = passage->ticket;
    if (!ticket->decoded) {
        decode(ticket, passage->config);
        passage_end_stage(passage, STAGE_DECODE);
    }
    log_set_id(ticket->job.id);
    passage->result = result_create(&ticket->job, passage->pipeline->runner.engine.owner.worker,
                                    ticket->reply.max);
    /* Before the claim, which would give out the other tenant's stored result. */
    if (ticket->job.forgery)
        return passage_refuse(passage, STATUS_REJECTED, "tenant_not_permitted", "%s",
                              ticket->job.forgery);
    if (!replay_find_original(passage))
        return false;
    if (ticket->fault.code == ERR_NONE)
        return true;
    result_fail(&passage->result, STATUS_INVALID,
                ticket->fault.code == ERR_INVALID ? "invalid_job" : "too_large", "%s",
                ticket->fault.message);
    return false;
}

static bool is_permitted_by_name(const struct job *job, const struct config *config)
{
    return !job->image || strcmp(job->image, job->language->image) == 0 ||
           glob_any_matches(config->images.allowed, job->image) ||
           glob_any_matches(access_find_tenant(config, job->tenant)->images, job->image);
}

/* Docker's two image stores give one image different ids. So a worker that lacks a replay's id
 * looks for the same content, under the names that the original may have had. */
static bool plan_on_equal_image(struct passage *passage)
{
    struct ticket *ticket = passage->ticket;
    struct original_run *original = &ticket->original;
    struct job renamed = ticket->job;
    const char *names[] = {original->image_name, renamed.language->image};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        struct error err = {0};
        renamed.image = names[i];
        if (!renamed.image || !is_permitted_by_name(&renamed, passage->config))
            continue;
        if (!runner_plan(&passage->pipeline->runner, &renamed, &passage->spec, &err)) {
            if (err.code == ERR_UNAVAILABLE || err.code == ERR_CONFLICT)
                *passage->err = err;
        } else if (strcmp(passage->spec.image.fingerprint, original->image_fingerprint) == 0) {
            original->image_id = arena_copy(&ticket->job.arena, span_of(passage->spec.image.id));
            ticket->job.image = original->image_id;
            return true;
        }
    }
    return false;
}

static bool plan(struct passage *passage)
{
    passage->result.image_fingerprint = passage->spec.image.fingerprint;
    if (runner_plan(&passage->pipeline->runner, passage->job, &passage->spec, passage->err))
        return true;
    return passage->err->code == ERR_NOT_FOUND && replay_is_on_own_image(passage) &&
           passage->ticket->original.image_fingerprint && plan_on_equal_image(passage);
}

/* Before the claim, so that a job holds none while its image is pulled. */
static bool choose_image(struct passage *passage)
{
    const struct job *job = passage->job;
    struct error *err = passage->err;
    if (!is_permitted_by_name(job, passage->config) && !replay_is_on_own_image(passage))
        result_fail(
            &passage->obstacle, STATUS_REJECTED, "image_not_permitted",
            "the image \"%s\" is not permitted; leave `image` out, or have the operator add "
            "it to images.allowed",
            job->image);
    else if (plan(passage))
        return true;
    else if (err->code == ERR_UNAVAILABLE)
        return passage_defer(passage, VERDICT_NO_ENGINE);
    else if (err->code == ERR_CONFLICT && clock_left_ms(passage->ticket->deadline_ms) > 0)
        return passage_defer(passage, VERDICT_WAIT);
    else
        result_fail(&passage->obstacle, STATUS_SYSTEM_ERROR, "image_unavailable", "%s",
                    err->message);
    return true;
}

static enum policy choose_policy(const struct job *job, const struct config *config)
{
    enum policy floor =
        MAX(config->policy.floor, access_find_tenant(config, job->tenant)->policy_floor);
    enum policy strictest =
        job->language->inspector == INSPECTOR_PYTHON ? POLICY_RESTRICTED : POLICY_ENFORCE;
    return MIN(MAX(job->policy, floor), strictest);
}

/* Many variables make the loader or the interpreter run a file, before any guard is in place. */
static void check_restricted_env(struct passage *passage)
{
    struct strings env = passage->job->env;
    for (size_t i = 0; i < env.count && !passage->obstacle.error_code; i++)
        if (!starts_with(env.items[i], "TZ=") && !starts_with(env.items[i], "LANG=") &&
            !starts_with(env.items[i], "LC_"))
            result_fail(&passage->obstacle, STATUS_REJECTED, "policy_violation",
                        "env: the policy `restricted` allows only TZ, LANG and LC_*, not %.*s; "
                        "pass it in `input`",
                        (int)MIN(strcspn(env.items[i], "="), 100), env.items[i]);
}

/* Bash would take it for a part of a word, and run something else without a complaint. */
static bool check_line_ends(struct passage *passage)
{
    const struct job *job = passage->job;
    if (!job->stray_cr_line || job->language->inspector != INSPECTOR_BASH)
        return true;
    result_fail(&passage->obstacle, STATUS_INVALID, "invalid_job",
                "code: line %zu has a lone CR, though other lines end in LF; end every line with "
                "LF, and write a CR that you mean as $'\\r'",
                job->stray_cr_line);
    return false;
}

bool step_admit(struct passage *passage)
{
    if (passage->obstacle.error_code || !check_line_ends(passage))
        return true;
    passage->policy = choose_policy(passage->job, passage->config);
    if (passage->session)
        return true;
    if (!choose_image(passage))
        return false;
    openings_grant(passage);
    if (passage->policy == POLICY_RESTRICTED)
        check_restricted_env(passage);
    return true;
}

bool step_check_start(struct passage *passage)
{
    const struct job *job = passage->job;
    struct result *result = &passage->result;
    const struct result *obstacle = &passage->obstacle;
    if (fd_wait_readable(passage->ticket->cancel_fd, 0))
        result_cancel(result);
    else if (job->has_deadline && !passage->ticket->waited_for_packages &&
             clock_wall_ms() > job->deadline_wall_ms)
        result_fail(result, STATUS_EXPIRED, "expired",
                    "the job's deadline passed before it could start; send it with a later one");
    else if (obstacle->error_code)
        result_fail(result, obstacle->status, obstacle->error_code, "%s", obstacle->error_message);
    return !result->error_code;
}
