#include "pipeline/pipeline.h"

#include "common/clock.h"
#include "common/log.h"
#include "pipeline/attempt.h"

static bool run_job(struct attempt *it)
{
    return step_provide_packages(it) && step_fetch_secrets(it) && step_lease(it) &&
           step_inspect(it) && step_run(it);
}

enum next_action pipeline_advance(struct pipeline *pipeline, struct delivery *delivery,
                                  struct error *err)
{
    struct attempt attempt = {
        .pipeline = pipeline,
        .delivery = delivery,
        .job = &delivery->job,
        .config = pipeline->services.config,
        .err = err,
        .stage_began_us = clock_us(),
    };
    struct attempt *it = &attempt;
    if (step_decode(it) && step_find_session(it) && step_admit(it) && step_claim(it) &&
        step_check_start(it))
        (it->job->session ? step_serve_session : run_job)(it);
    step_let_go(it);
    step_record(it);
    step_alert(it);
    attempt_free(it);
    log_set_id(NULL);
    return attempt.next;
}

void delivery_free(struct delivery *delivery)
{
    job_free(&delivery->job);
    package_set_free(&delivery->packages);
    buf_free(&delivery->optional_names);
    findings_free(&delivery->findings);
    buf_free(&delivery->dependencies);
    buf_free(&delivery->reply);
    buf_free(&delivery->alert);
}
