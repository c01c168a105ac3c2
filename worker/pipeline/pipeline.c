#include "pipeline/pipeline.h"

#include "common/clock.h"
#include "common/log.h"
#include "pipeline/passage.h"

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
    if (step_decode(&passage) && step_choose_image(&passage) && step_claim(&passage) &&
        step_check_start(&passage))
        step_run(&passage);
    step_record(&passage);

    result_free(&passage.result);
    log_set_id(NULL);
    return passage.verdict;
}

void ticket_free(struct ticket *ticket)
{
    job_free(&ticket->job);
    buf_free(&ticket->reply);
}
