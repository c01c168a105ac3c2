/* One pass of a delivery through the pipeline: what its steps share. Each step returns whether the
 * next should follow. One that says no has set `verdict`, or has put a refusal in `result`. */
#pragma once

#include "db/claims.h"
#include "pipeline/lease.h"
#include "pipeline/pipeline.h"
#include "secrets/secrets.h"

struct attempt {
    struct pipeline *pipeline;
    struct delivery *delivery;
    const struct job *job;
    const struct config *config;
    struct error *err;
    int64_t stage_began_us;

    enum next_action next;
    struct result result;
    struct result deferred_refusal; /* Why it cannot run. A stored result comes before this. */
    int64_t run;                    /* The claim, or 0. */
    bool recorded;                  /* This pass has made a new result stand. */
    bool keeps_claim;               /* It waits for packages, and will go on under this claim. */

    struct sandbox_spec spec;
    enum policy policy;      /* With the floors applied. */
    struct session *session; /* Acquired, or NULL. */
    int64_t session_run;
    struct cache_entry packages;
    struct secrets secrets;
    struct egress_proxy *proxy;
    struct buf access;
    struct live live;
    struct lease lease;
    struct arena arena;
};

/* admission.c */
bool step_decode(struct attempt *attempt);
/* Checks the job against its tenant's grants, and plans its sandbox. */
bool step_admit(struct attempt *attempt);
bool step_check_start(struct attempt *attempt);

/* replay_check.c. Each puts what it refuses in the obstacle. */
/* Fills the delivery's `original`. */
bool replay_find_original(struct attempt *attempt);
/* For a step that has its session. */
void replay_check_step(struct attempt *attempt);
bool replay_is_on_own_image(const struct attempt *attempt);

/* bookkeeping.c */
bool step_claim(struct attempt *attempt);
/* Records the result, or gives the claim up if there is none. */
void step_record(struct attempt *attempt);

/* openings.c: the network, secrets and volumes. */
/* Puts what is granted in the spec, or what is not in the obstacle. */
void grants_grant(struct attempt *attempt);
bool step_fetch_secrets(struct attempt *attempt);
/* Leaves `access` an unclosed JSON object, or empty if the job has no opening. */
void grants_describe(struct attempt *attempt);

/* provision.c */
bool step_provide_packages(struct attempt *attempt);
/* After a run: a failure for want of a package that an outage kept away is not the program's. */
void packages_excuse_outage(struct attempt *attempt);

/* inspection.c */
bool step_inspect(struct attempt *attempt);
/* What a launcher or a kernel must know to run the job. */
struct strings inspection_run_options(struct attempt *attempt);

/* running.c */
bool step_lease(struct attempt *attempt);
bool step_run(struct attempt *attempt);
/* Decides whose fault it is that the sandbox failed, as `err` says. Returns false. */
bool attempt_lose_sandbox(struct attempt *attempt);

/* session_routing.c, session_steps.c */
bool step_find_session(struct attempt *attempt);
bool step_serve_session(struct attempt *attempt);

/* alert.c */
void step_alert(struct attempt *attempt);

/* passage.c */
/* Returns the sandbox or the session, and completes the result. */
void step_let_go(struct attempt *attempt);
/* NULL unless the job streams its output. */
struct live *attempt_begin_stream(struct attempt *attempt);
void attempt_free(struct attempt *attempt);

static inline bool attempt_defer(struct attempt *attempt, enum next_action next)
{
    attempt->next = next;
    return false;
}

/* Puts a refusal in the result, as an expression that is false. */
#define attempt_refuse(attempt, ...) (result_fail(&(attempt)->result, __VA_ARGS__), error_false())

static inline void attempt_end_stage(struct attempt *attempt, enum stage stage)
{
    stats_end_stage(&attempt->pipeline->stats, stage, &attempt->stage_began_us);
}
