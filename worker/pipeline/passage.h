/* One pass of a ticket through the pipeline: what its steps share. Each step returns whether the
 * next should follow. One that says no has set `verdict`, or has put a refusal in `result`. */
#pragma once

#include "audit/claims.h"
#include "pipeline/pipeline.h"

struct passage {
    struct pipeline *pipeline;
    struct ticket *ticket;
    const struct job *job;
    const struct config *config;
    struct error *err;
    int64_t stage_began_us;

    enum verdict verdict;
    struct result result;
    struct result obstacle; /* Why it cannot run. A stored result comes before this. */
    struct sandbox_spec spec;
    int64_t run; /* The claim, or 0. */
};

/* admission.c */
bool step_decode(struct passage *passage);
bool step_choose_image(struct passage *passage);
bool step_check_start(struct passage *passage);

/* bookkeeping.c */
bool step_claim(struct passage *passage);
/* Records the result, or gives the claim up if there is none. */
void step_record(struct passage *passage);

/* running.c */
bool step_run(struct passage *passage);

static inline bool passage_defer(struct passage *passage, enum verdict verdict)
{
    passage->verdict = verdict;
    return false;
}

static inline void passage_end_stage(struct passage *passage, enum stage stage)
{
    stats_end_stage(&passage->pipeline->stats, stage, &passage->stage_began_us);
}
