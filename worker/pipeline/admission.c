/* Whether a job may run at all. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/glob.h"
#include "common/log.h"
#include "common/thread.h"
#include "pipeline/attempt.h"

static void decode(struct delivery *delivery, const struct config *config)
{
    struct error *fault = &delivery->fault;
    struct origin origin = {delivery->message_id, delivery->sender, delivery->vouched_tenant};
    bool valid = job_decode_from(&delivery->job, delivery->message, &origin, config, fault);
    delivery->decoded = true;
    delivery->reply.max = config_max_message(config);
    if (delivery->message_size > config_max_message(config))
        error_format(fault, ERR_TOO_LARGE,
                     "the job has %" PRIu64
                     " bytes, and the most is %u MiB; send less, or have the "
                     "operator raise queue.max_message_mb",
                     delivery->message_size, config->queue.max_message_mb);
    else if (valid && delivery->replies_to_own_queue)
        error_format(fault, ERR_INVALID,
                     "reply_to names one of sandq's own queues; name your own, or leave it out");
}

bool step_decode(struct attempt *attempt)
{
    struct delivery *delivery = attempt->delivery;
    if (!delivery->decoded) {
        decode(delivery, attempt->config);
        attempt_end_stage(attempt, STAGE_DECODE);
    }
    log_set_id(delivery->job.id);
    attempt->result = result_create(&delivery->job, attempt->pipeline->services.host.owner.worker,
                                    delivery->reply.max);
    /* Before the claim, which would give out the other tenant's stored result. */
    if (delivery->job.tenant_error)
        return attempt_refuse(attempt, STATUS_REJECTED, "tenant_not_permitted", "%s",
                              delivery->job.tenant_error);
    if (!replay_find_original(attempt))
        return false;
    if (delivery->fault.code == ERR_NONE)
        return true;
    result_fail(&attempt->result, STATUS_INVALID,
                delivery->fault.code == ERR_INVALID ? "invalid_job" : "too_large", "%s",
                delivery->fault.message);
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
static bool plan_on_equal_image(struct attempt *attempt)
{
    struct delivery *delivery = attempt->delivery;
    struct original_run *original = &delivery->original;
    struct job renamed = delivery->job;
    const char *names[] = {original->image_name, renamed.language->image};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        struct error err = {0};
        renamed.image = names[i];
        if (!renamed.image || !is_permitted_by_name(&renamed, attempt->config))
            continue;
        if (!services_plan(&attempt->pipeline->services, &renamed, &attempt->spec, &err)) {
            if (err.code == ERR_UNAVAILABLE || err.code == ERR_CONFLICT)
                *attempt->err = err;
        } else if (strcmp(attempt->spec.image.fingerprint, original->image_fingerprint) == 0) {
            original->image_id = arena_copy(&delivery->job.arena, span_of(attempt->spec.image.id));
            delivery->job.image = original->image_id;
            return true;
        }
    }
    return false;
}

static bool plan(struct attempt *attempt)
{
    attempt->result.image_fingerprint = attempt->spec.image.fingerprint;
    if (services_plan(&attempt->pipeline->services, attempt->job, &attempt->spec, attempt->err))
        return true;
    return attempt->err->code == ERR_NOT_FOUND && replay_is_on_own_image(attempt) &&
           attempt->delivery->original.image_fingerprint && plan_on_equal_image(attempt);
}

/* Before the claim, so that a job holds none while its image is pulled. */
static bool choose_image(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct error *err = attempt->err;
    if (!is_permitted_by_name(job, attempt->config) && !replay_is_on_own_image(attempt))
        result_fail(
            &attempt->deferred_refusal, STATUS_REJECTED, "image_not_permitted",
            "the image \"%s\" is not permitted; leave `image` out, or have the operator add "
            "it to images.allowed",
            job->image);
    else if (plan(attempt))
        return true;
    else if (err->code == ERR_UNAVAILABLE)
        return attempt_defer(attempt, NEXT_AWAIT_ENGINE);
    else if (err->code == ERR_CONFLICT && clock_left_ms(attempt->delivery->deadline_ms) > 0)
        return attempt_defer(attempt, NEXT_WAIT);
    else
        result_fail(&attempt->deferred_refusal, STATUS_SYSTEM_ERROR, "image_unavailable", "%s",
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
static void check_restricted_env(struct attempt *attempt)
{
    struct strings env = attempt->job->env;
    for (size_t i = 0; i < env.count && !attempt->deferred_refusal.error_code; i++)
        if (!starts_with(env.items[i], "TZ=") && !starts_with(env.items[i], "LANG=") &&
            !starts_with(env.items[i], "LC_"))
            result_fail(&attempt->deferred_refusal, STATUS_REJECTED, "policy_violation",
                        "env: the policy `restricted` allows only TZ, LANG and LC_*, not %.*s; "
                        "pass it in `input`",
                        (int)MIN(strcspn(env.items[i], "="), 100), env.items[i]);
}

/* Bash would take it for a part of a word, and run something else without a complaint. */
static bool check_line_ends(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    if (!job->stray_cr_line || job->language->inspector != INSPECTOR_BASH)
        return true;
    result_fail(&attempt->deferred_refusal, STATUS_INVALID, "invalid_job",
                "code: line %zu has a lone CR, though other lines end in LF; end every line with "
                "LF, and write a CR that you mean as $'\\r'",
                job->stray_cr_line);
    return false;
}

bool step_admit(struct attempt *attempt)
{
    if (attempt->deferred_refusal.error_code || !check_line_ends(attempt))
        return true;
    attempt->policy = choose_policy(attempt->job, attempt->config);
    if (attempt->session)
        return true;
    if (!choose_image(attempt))
        return false;
    grants_grant(attempt);
    if (attempt->policy == POLICY_RESTRICTED)
        check_restricted_env(attempt);
    return true;
}

bool step_check_start(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct result *result = &attempt->result;
    const struct result *deferred_refusal = &attempt->deferred_refusal;
    if (fd_wait_readable(attempt->delivery->cancel_fd, 0))
        result_cancel(result);
    else if (job->has_deadline && !attempt->delivery->waited_for_packages &&
             clock_wall_ms() > job->deadline_wall_ms)
        result_fail(result, STATUS_EXPIRED, "expired",
                    "the job's deadline passed before it could start; send it with a later one");
    else if (deferred_refusal->error_code)
        result_fail(result, deferred_refusal->status, deferred_refusal->error_code, "%s",
                    deferred_refusal->error_message);
    return !result->error_code;
}
