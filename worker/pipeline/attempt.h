/* One pass of a ticket through the pipeline: what its steps share. Each step returns whether the
 * next should follow. One that says no has set `verdict`, or has put a refusal in `result`. */
#pragma once

#include "db/claims.h"
#include "pipeline/lease.h"
#include "pipeline/pipeline.h"
#include "secrets/secrets.h"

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
    int64_t run;            /* The claim, or 0. */
    bool recorded;          /* This pass has made a new result stand. */
    bool keeps_claim;       /* It waits for packages, and will go on under this claim. */

    struct sandbox_spec spec;
    enum policy policy;      /* With the floors applied. */
    struct session *session; /* Acquired, or NULL. */
    int64_t session_run;
    struct receipt packages;
    struct secrets secrets;
    struct gate *gate;
    struct buf access;
    struct live live;
    struct performance performance;
    struct arena arena;
};

/* admission.c */
bool step_decode(struct passage *passage);
/* Checks the job against its tenant's grants, and plans its sandbox. */
bool step_admit(struct passage *passage);
bool step_check_start(struct passage *passage);

/* replay_check.c. Each puts what it refuses in the obstacle. */
/* Fills the ticket's `original`. */
bool replay_find_original(struct passage *passage);
/* For a step that has its session. */
void replay_check_step(struct passage *passage);
bool replay_is_on_own_image(const struct passage *passage);

/* bookkeeping.c */
bool step_claim(struct passage *passage);
/* Records the result, or gives the claim up if there is none. */
void step_record(struct passage *passage);

/* openings.c: the network, secrets and volumes. */
/* Puts what is granted in the spec, or what is not in the obstacle. */
void openings_grant(struct passage *passage);
bool step_fetch_secrets(struct passage *passage);
/* Leaves `access` an unclosed JSON object, or empty if the job has no opening. */
void openings_describe(struct passage *passage);

/* provision.c */
bool step_provide_packages(struct passage *passage);
/* After a run: a failure for want of a package that an outage kept away is not the program's. */
void provision_excuse_outage(struct passage *passage);

/* inspection.c */
bool step_inspect(struct passage *passage);
/* What a launcher or a kernel must know to run the job. */
struct strings inspection_run_options(struct passage *passage);

/* running.c */
bool step_lease(struct passage *passage);
bool step_run(struct passage *passage);
/* Decides whose fault it is that the sandbox failed, as `err` says. Returns false. */
bool passage_lose_sandbox(struct passage *passage);

/* session_routing.c, session_steps.c */
bool step_find_session(struct passage *passage);
bool step_serve_session(struct passage *passage);

/* alert.c */
void step_alert(struct passage *passage);

/* passage.c */
/* Returns the sandbox or the session, and completes the result. */
void step_let_go(struct passage *passage);
/* NULL unless the job streams its output. */
struct live *passage_begin_stream(struct passage *passage);
void passage_free(struct passage *passage);

static inline bool passage_defer(struct passage *passage, enum verdict verdict)
{
    passage->verdict = verdict;
    return false;
}

/* Puts a refusal in the result, as an expression that is false. */
#define passage_refuse(passage, ...) (result_fail(&(passage)->result, __VA_ARGS__), error_false())

static inline void passage_end_stage(struct passage *passage, enum stage stage)
{
    stats_end_stage(&passage->pipeline->stats, stage, &passage->stage_began_us);
}
