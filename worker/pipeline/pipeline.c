#include "pipeline/pipeline.h"

#include "common/clock.h"
#include "common/log.h"
#include "pipeline/attempt.h"

static bool run_job(struct passage *it)
{
    return step_provide_packages(it) && step_fetch_secrets(it) && step_lease(it) &&
           step_inspect(it) && step_run(it);
}

enum verdict pipeline_advance(struct pipeline *pipeline, struct ticket *ticket, struct error *err)
{
    struct passage passage = {
        .pipeline = pipeline,
        .ticket = ticket,
        .job = &ticket->job,
        .config = pipeline->runner.config,
        .err = err,
        .stage_began_us = clock_us(),
    };
    struct passage *it = &passage;
    if (step_decode(it) && step_find_session(it) && step_admit(it) && step_claim(it) &&
        step_check_start(it))
        (it->job->session ? step_serve_session : run_job)(it);
    step_let_go(it);
    step_record(it);
    step_alert(it);
    passage_free(it);
    log_set_id(NULL);
    return passage.verdict;
}

void ticket_free(struct ticket *ticket)
{
    job_free(&ticket->job);
    package_set_free(&ticket->packages);
    buf_free(&ticket->optional_names);
    findings_free(&ticket->findings);
    buf_free(&ticket->dependencies);
    buf_free(&ticket->reply);
    buf_free(&ticket->alert);
}
