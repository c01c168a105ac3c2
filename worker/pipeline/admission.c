/* Whether a job may run at all. */
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/glob.h"
#include "common/log.h"
#include "common/thread.h"
#include "pipeline/passage.h"

static void decode(struct ticket *ticket, const struct config *config)
{
    struct error *fault = &ticket->fault;
    bool valid = job_decode(&ticket->job, ticket->message, ticket->message_id, config, fault);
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
           glob_any_matches(config->images.allowed, job->image);
}

/* Before the claim, so that a job holds none while its image is pulled. */
bool step_choose_image(struct passage *passage)
{
    const struct job *job = passage->job;
    struct pipeline *pipeline = passage->pipeline;
    struct error *err = passage->err;
    bool permitted = is_permitted_by_name(job, passage->config);
    if (!permitted && job->replay_of && pipeline->db &&
        !audit_replays_on_own_image(pipeline->db, job, &permitted, err))
        return passage_defer(passage, VERDICT_NO_DATABASE);

    if (!permitted)
        result_fail(
            &passage->obstacle, STATUS_REJECTED, "image_not_permitted",
            "the image \"%s\" is not permitted; leave `image` out, or have the operator add "
            "it to images.allowed",
            job->image);
    else if (runner_plan(&pipeline->runner, job, &passage->spec, err))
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

bool step_check_start(struct passage *passage)
{
    const struct job *job = passage->job;
    struct result *result = &passage->result;
    const struct result *obstacle = &passage->obstacle;
    if (fd_wait_readable(passage->ticket->cancel_fd, 0))
        result_cancel(result);
    else if (job->has_deadline && clock_wall_ms() > job->deadline_wall_ms)
        result_fail(result, STATUS_EXPIRED, "expired",
                    "the job's deadline passed before it could start; send it with a later one");
    else if (obstacle->error_code)
        result_fail(result, obstacle->status, obstacle->error_code, "%s", obstacle->error_message);
    return !result->error_code;
}
