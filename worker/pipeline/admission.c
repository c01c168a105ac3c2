#include "pipeline/admission.h"

#include <string.h>

#include "common/glob.h"

enum { MAX_VARIABLE_NAME_SHOWN = 100 };

bool admission_check_tenant(const struct job *job, struct outcome *outcome)
{
    if (job->tenant_error)
        return outcome_fail(outcome, STATUS_REJECTED, "tenant_not_permitted", "%s",
                            job->tenant_error);
    return true;
}

bool admission_check_format(const struct error *decode_error, struct outcome *outcome)
{
    if (decode_error->code == ERR_NONE)
        return true;
    const char *code = decode_error->code == ERR_INVALID ? "invalid_job" : "too_large";
    return outcome_fail(outcome, STATUS_INVALID, code, "%s", decode_error->message);
}

/* Bash would take a lone CR for a part of a word, and run something else without a complaint. */
void admission_check_code(const struct job *job, struct refusal *refusal)
{
    if (refusal->code || !job->stray_cr_line || job->language->inspector != INSPECTOR_BASH)
        return;
    refusal_set(refusal, STATUS_INVALID, "invalid_job",
                "code: line %zu has a lone CR, though other lines end in LF; end every line with "
                "LF, and write a CR that you mean as $'\\r'",
                job->stray_cr_line);
}

static bool is_locale_variable(const char *variable)
{
    return starts_with(variable, "TZ=") || starts_with(variable, "LANG=") ||
           starts_with(variable, "LC_");
}

/* Many variables make the loader or the interpreter run a file, before any guard is in place. A
 * framework would run the program without any. */
void admission_check_restricted(const struct job *job, const struct config *config,
                                struct refusal *refusal)
{
    if (admission_policy(job, config) != POLICY_RESTRICTED)
        return;
    if (job->framework && !refusal->code)
        refusal_set(refusal, STATUS_REJECTED, "policy_violation",
                    "tests: under the policy `restricted`, no framework can load the program with "
                    "its guards; use `cases`");
    for (size_t i = 0; i < job->env.count && !refusal->code; i++) {
        const char *variable = job->env.items[i];
        if (!is_locale_variable(variable))
            refusal_set(refusal, STATUS_REJECTED, "policy_violation",
                        "env: the policy `restricted` allows only TZ, LANG and LC_*, not %.*s; "
                        "pass it in `input`",
                        (int)MIN(strcspn(variable, "="), MAX_VARIABLE_NAME_SHOWN), variable);
    }
}

/* With these, the loader or an interpreter runs code that the variable holds or names. */
static bool loads_code(const char *variable)
{
    static const char *patterns[] = {
        "LD_*",           "GCONV_PATH=*", "HOME=*",    "SANDQ_NO_USER_SITE=*",
        "BASH_*",         "ENV=*",        "PS[0-4]=*", "PROMPT_COMMAND=*",
        "NODE_OPTIONS=*", "NODE_PATH=*",  "PYTHON*",   "IPYTHONDIR=*",
    };
    static const char *harmless[] = {
        "PYTHONUNBUFFERED=*", "PYTHONHASHSEED=*",          "PYTHONIOENCODING=*",
        "PYTHONUTF8=*",       "PYTHONDONTWRITEBYTECODE=*",
    };
    return glob_any_matches((struct strings){.items = patterns, .count = ARRAY_LEN(patterns)},
                            variable) &&
           !glob_any_matches((struct strings){.items = harmless, .count = ARRAY_LEN(harmless)},
                             variable);
}

void admission_check_added_variables(struct strings env, enum policy policy,
                                     struct refusal *refusal)
{
    for (size_t i = 0; policy >= POLICY_ENFORCE && i < env.count && !refusal->code; i++)
        if (loads_code(env.items[i]))
            refusal_set(refusal, STATUS_REJECTED, "policy_violation",
                        "env: %.*s can run code that the policy `enforce` has not read; leave it "
                        "out, or give it when the session is first opened",
                        (int)MIN(strcspn(env.items[i], "="), MAX_VARIABLE_NAME_SHOWN),
                        env.items[i]);
}

bool admission_permits_image(const struct job *job, const struct config *config)
{
    return !job->image || strcmp(job->image, job->language->image) == 0 ||
           glob_any_matches(config->images.allowed, job->image) ||
           glob_any_matches(access_find_tenant(config, job->tenant)->images, job->image);
}

enum policy admission_policy(const struct job *job, const struct config *config)
{
    const struct tenant *tenant = access_find_tenant(config, job->tenant);
    enum policy least = MAX(config->policy.floor, tenant->policy_floor);
    enum policy strictest =
        job->language->inspector == INSPECTOR_PYTHON ? POLICY_RESTRICTED : POLICY_ENFORCE;
    return MIN(MAX(job->policy, least), strictest);
}

/* A job that has waited for its packages, its blobs or a process had started in time. */
static bool has_expired(const struct delivery *delivery, int64_t now_wall_ms)
{
    const struct job *job = &delivery->job;
    bool waited = delivery->packages.waited || delivery->blobs.waited || delivery->sleep.last_ms;
    return job->has_deadline && !waited && now_wall_ms > job->deadline_wall_ms;
}

bool admission_check_start(const struct delivery *delivery, int64_t now_wall_ms,
                           struct outcome *outcome)
{
    const struct refusal *refusal = &outcome->deferred_refusal;
    if (delivery_is_cancelled(delivery)) {
        result_cancel(&outcome->result);
        return false;
    }
    if (has_expired(delivery, now_wall_ms))
        return outcome_fail(
            outcome, STATUS_EXPIRED, "expired",
            "the job's deadline passed before it could start; send it with a later one");
    if (refusal->code)
        return outcome_fail(outcome, refusal->status, refusal->code, "%s", refusal->message);
    return true;
}
