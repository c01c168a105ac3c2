#include "pipeline/plan.h"

#include <inttypes.h>
#include <string.h>

#include "common/log.h"
#include "pipeline/admission.h"
#include "pipeline/checker.h"
#include "pipeline/grants.h"
#include "pipeline/lease_memory.h"
#include "pipeline/version_check.h"
#include "sandbox/pool_memory.h"
#include "sandbox/preloads.h"

/* Under a small budget, the default limit of a checker is lowered as far as this. */
enum { MIN_CHECKER_MEMORY_MB = 64 };
/* What init needs while it writes a job's files, and the kernel to index them. */
enum { INIT_MB = 3, FILE_MB_PER_INDEX_MB = 256 };

/* An image may have the program itself, so it is no error if the tools' image is missing. */
static bool add_tool(const struct services *services, const struct language *language,
                     struct sandbox_spec *spec, struct error *err)
{
    struct image tools;
    if (!is_set(language->tools) || spec->image.has_own_tools)
        return true;
    if (!images_find(services->images, language->tools, &tools, err))
        return err->code == ERR_NOT_FOUND;
    if (strcmp(tools.id, spec->image.id) != 0)
        text_format(spec->tools_image_id, sizeof spec->tools_image_id, "%s", tools.id);
    return true;
}

/* Each volume slows the container's start, so only an image of several languages gets more. */
static void add_other_installers(const struct config *config, const struct language *own,
                                 struct sandbox_spec *spec)
{
    for (size_t i = 0; spec->image.has_own_tools && i < config->languages.count; i++) {
        const struct language *language = config->languages.items[i];
        const struct installer *installer = language->kernel.count ? language->installer : NULL;
        if (installer && !spec->other_installers[installer->syntax] &&
            (!own->installer || own->installer->syntax != installer->syntax))
            spec->other_installers[installer->syntax] = installer;
    }
}

/* The sandbox that a job needs, before any grant. Fails as images_find does. */
static bool plan_spec(const struct services *services, const struct job *job,
                      struct sandbox_spec *spec, struct error *err)
{
    struct image image;
    if (!images_find(services->images, job->image ?: job->language->image, &image, err))
        return false;
    *spec = spec_create(&image, job->language, &job->limits);
    spec->preload = preloads_choose(job);
    text_format(spec->home, sizeof spec->home, "%s", job->home ?: "");
    if (job->session)
        add_other_installers(services->config, job->language, spec);
    return add_tool(services, job->language, spec, err);
}

/* A replay may use the image of its original, even if that is no longer permitted. */
static bool is_on_original_image(const struct job *job, const struct original_run *original)
{
    return original->image_id && job->image && strcmp(original->image_id, job->image) == 0;
}

/* Docker's two image stores give one image different ids. So a worker that lacks a replay's id
 * looks for the same content, under the names that the original may have had. */
static bool find_equal_image(const struct attempt *attempt, const struct original_run *original,
                             struct sandbox_spec *spec, struct error *err)
{
    struct job renamed = *attempt->job;
    const char *names[] = {original->image_name, renamed.language->image};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        struct error failure = {0};
        renamed.image = names[i];
        if (!renamed.image || !admission_permits_image(&renamed, attempt->config))
            continue;
        if (!plan_spec(attempt->services, &renamed, spec, &failure)) {
            if (failure.code == ERR_UNAVAILABLE || failure.code == ERR_CONFLICT)
                *err = failure;
        } else if (strcmp(spec->image.fingerprint, original->image_fingerprint) == 0) {
            return true;
        }
    }
    return false;
}

/* Such a replay names its original's image by id, and gets it only under a permitted name. */
static bool needs_equal_image(const struct attempt *attempt, const struct original_run *original)
{
    return original->has_other_input && !admission_permits_image(attempt->job, attempt->config);
}

static bool find_image(const struct attempt *attempt, struct job *job,
                       struct original_run *original, struct sandbox_spec *spec, struct error *err)
{
    if (needs_equal_image(attempt, original))
        error_format(err, ERR_NOT_FOUND,
                     "the original's image is no longer permitted, and a replay with another "
                     "interactive checker needs one that is; name it with --image");
    else if (plan_spec(attempt->services, job, spec, err))
        return true;
    if (err->code != ERR_NOT_FOUND || !is_on_original_image(job, original) ||
        !original->image_fingerprint)
        return false;
    if (!find_equal_image(attempt, original, spec, err))
        return false;
    original->image_id = arena_copy(&job->arena, span_of(spec->image.id));
    job->image = original->image_id;
    return true;
}

static bool handle_missing_image(const struct attempt *attempt, const struct job *program,
                                 struct outcome *outcome)
{
    struct error *err = outcome->err;
    if (err->code == ERR_NOT_FOUND && !program->image)
        image_builds_request(attempt->services->image_builds, program->language, err);
    if (err->code == ERR_UNAVAILABLE)
        return outcome_postpone(outcome, NEXT_AWAIT_ENGINE);
    if (err->code == ERR_CONFLICT && !delivery_is_overdue(attempt->delivery))
        return outcome_postpone(outcome, NEXT_WAIT);
    refusal_set(&outcome->deferred_refusal, STATUS_SYSTEM_ERROR, "image_unavailable", "%s",
                err->message);
    return true;
}

void plan_check_memory(struct pool *pool, const struct job *job, const struct sandbox_spec *spec,
                       struct refusal *refusal)
{
    uint32_t max_mb = pool_max_memory_mb(pool, spec);
    max_mb -= MIN(lease_stdin_mb(job), max_mb);
    if (!refusal->code && !job->session && spec->memory_mb > max_mb)
        refusal_set(refusal, STATUS_REJECTED, "memory_over_budget",
                    "limits.memory_mb is %u, and the worker's memory budget lets this job have at "
                    "most %u; lower it, or have the operator raise pool.memory_mb",
                    spec->memory_mb, max_mb);
}

/* The kernel would kill init for files that do not fit, and nothing would be left to say why. */
bool plan_check_files(const struct job *job, const struct sandbox_spec *spec, struct error *err)
{
    if (!job_check_disk(job, err))
        return false;
    uint64_t files_mb = howmany(job_disk_bytes(job), MIB);
    if (files_mb + files_mb / FILE_MB_PER_INDEX_MB + INIT_MB <= spec->memory_mb)
        return true;
    return error_set(err, ERR_INVALID,
                     "they take %" PRIu64 " MB, and count against limits.memory_mb, which is %u; "
                     "raise it to that plus what the program needs",
                     files_mb, spec->memory_mb);
}

bool plan_sandbox(const struct attempt *attempt, struct job *job, struct original_run *original,
                  struct sandbox_spec *spec, struct outcome *outcome)
{
    struct refusal *refusal = &outcome->deferred_refusal;
    if (refusal->code)
        return true;
    if (!admission_permits_image(job, attempt->config) && !is_on_original_image(job, original)) {
        refusal_set(refusal, STATUS_REJECTED, "image_not_permitted",
                    "the image \"%s\" is not permitted; leave `image` out, or have the operator "
                    "add it to images.allowed",
                    job->image);
        return true;
    }
    if (!find_image(attempt, job, original, spec, outcome->err)) {
        if (outcome->err->code != ERR_NOT_FOUND || !needs_equal_image(attempt, original))
            return handle_missing_image(attempt, job, outcome);
        refusal_set(refusal, STATUS_REJECTED, "image_not_permitted", "%s", outcome->err->message);
        return true;
    }
    version_check(job, is_on_original_image(job, original) ? original->version : NULL, "version",
                  spec, refusal);
    grants_check(job, attempt->config, spec, refusal);
    admission_check_restricted(job, attempt->config, refusal);
    plan_check_memory(attempt->services->pool, job, spec, refusal);
    return true;
}

bool plan_checker(const struct attempt *attempt, struct sandbox_spec *spec, struct outcome *outcome)
{
    const struct job_checker *checker = attempt->job->checker;
    struct refusal *refusal = &outcome->deferred_refusal;
    if (refusal->code || !checker)
        return true;
    if (!plan_spec(attempt->services, &checker->program, spec, outcome->err))
        return handle_missing_image(attempt, &checker->program, outcome);
    spec->for_checker = true;
    version_check(&checker->program, NULL, "checker: version", spec, refusal);
    struct refusal of_code = {0};
    admission_check_code(&checker->program, &of_code);
    if (of_code.code)
        refusal_set(refusal, of_code.status, of_code.code, "checker: %s", of_code.message);
    else if (attempt->config->pool.max_containers == 1)
        refusal_set(refusal, STATUS_REJECTED, "memory_over_budget",
                    "a job with a checker needs two containers; have the operator raise "
                    "pool.max_containers");
    return true;
}

bool plan_checker_memory(const struct attempt *attempt, const struct sandbox_spec *program_spec,
                         struct sandbox_spec *spec, struct outcome *outcome)
{
    const struct job *job = attempt->job;
    struct pool *pool = attempt->services->pool;
    if (!job->checker)
        return true;
    spec->own_memory_mb += checker_files_mb(job, attempt->config);
    uint32_t program_mb = pool_request_charge_mb(&(struct lease_request){
        .spec = program_spec, .peak_mb = program_spec->memory_mb + lease_stdin_mb(job)});
    uint32_t max_mb = pool_max_memory_mb(pool, spec);
    max_mb -= MIN(program_mb, max_mb);
    if (!job->checker->names_memory && spec->memory_mb > max_mb) {
        spec->memory_mb = MIN(spec->memory_mb, MAX(max_mb, MIN_CHECKER_MEMORY_MB));
        spec->preload = (struct preload){0}; /* It was chosen for the higher limit. */
    }
    if (!plan_check_files(&job->checker->program, spec, outcome->err))
        return outcome_fail(outcome, STATUS_INVALID, "invalid_job", "checker: files: %s",
                            outcome->err->message);
    if (spec->memory_mb <= max_mb)
        return true;
    return outcome_fail(outcome, STATUS_REJECTED, "memory_over_budget",
                        "the program, the checker and their files need %u MB, and the worker's "
                        "memory budget is %u; lower limits.memory_mb or checker.limits.memory_mb, "
                        "or have the operator raise pool.memory_mb",
                        program_mb + pool_request_charge_mb(&(struct lease_request){.spec = spec}),
                        pool_budget_mb(pool));
}

void plan_warm_languages(const struct services *services, bool report)
{
    const struct config *config = services->config;
    for (size_t i = 0; i < config->languages.count; i++) {
        const struct language *language = config->languages.items[i];
        struct job plain = {.language = language, .code = span_of(""), .limits = config->limits};
        struct sandbox_spec spec;
        struct error err = {0};
        if (!plan_spec(services, &plain, &spec, &err)) {
            if (report && !language->optional && err.code != ERR_CONFLICT &&
                !image_builds_allow(config, language))
                log_warn("%s jobs cannot run: %s", language->name, err.message);
            continue;
        }
        bool warms = config->pool.prewarm && !language->optional;
        for (size_t index = 0; warms && preloads_to_warm(&plain, index, &spec.preload); index++)
            pool_warm(services->pool, &spec, NULL, 1);
    }
}

void plan_warm_sessions(const struct services *services)
{
    const struct config *config = services->config;
    struct error err = {0};
    struct sandbox_spec spec;
    struct job open = {.language = config_find_language(config, "python", &err),
                       .tenant = "",
                       .session = "",
                       .limits = config->limits};
    spares_drop_outdated(services->spares, services->images);
    if (!config->pool.prewarm || !open.language || open.language->optional ||
        !open.language->kernel.count || !plan_spec(services, &open, &spec, &err))
        return;
    struct session *like = session_create(&open, &spec, (struct strings){0}, (struct strings){0});
    spares_keep(services->spares, like);
    session_destroy(like, &services->host);
}
