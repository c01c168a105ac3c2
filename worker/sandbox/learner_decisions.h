/* What the learner decides: which imports recur, which fork server a job gets, and which to drop.
 * These functions only read the state that they are given. learner.c carries the decisions out. */
#pragma once

#include <sys/queue.h>

#include "job/result.h"
#include "sandbox/import_trial.h"

enum { RECENT_JOBS = 256 };

/* A job's leading imports. Jobs of one scope share a tenant, an image, packages and listed modules,
 * and so can share a fork server. */
struct job_imports {
    char scope[SHA256_HEX_SIZE];
    struct import_list list;
};

/* A list of imports that has recurred. */
struct learned_imports {
    TAILQ_ENTRY(learned_imports) link;
    char scope[SHA256_HEX_SIZE];
    enum {
        LEARNED_WAITING, /* For its trial. */
        LEARNED_ON_TRIAL,
        LEARNED_IN_USE,
        LEARNED_USELESS, /* Kept, so that it is not tried again. */
        LEARNED_FAILED,  /* Its trial gave no answer. */
    } state;
    struct import_trial trial;
    struct import_plan plan;
    int64_t no_trial_until_ms; /* For its tenant, since its own trial gained nothing. */

    /* No decision reads these. */
    size_t sandboxes;                /* How many it should have. */
    int64_t lost_ms;                 /* By jobs that found them busy, since that last grew. */
    int64_t not_before_ms, pause_ms; /* For starting one, or for another trial. */
};

struct learner_state {
    struct job_imports recent[RECENT_JOBS]; /* A ring, of the jobs that took long enough. */
    size_t next_recent;
    TAILQ_HEAD(learned_list, learned_imports) learned; /* The least recently used first. */
    size_t count;
};

/* The one that saves the job most, or NULL. */
struct learned_imports *learner_choose(const struct learner_state *state,
                                       const struct job_imports *imports, const struct job *job);
/* How long the job would take to load them. */
uint64_t learner_import_us(const struct learned_imports *learned, const struct job *job);
/* For runs that were each spared `import_us`: whether they might have met a limit without that, or
 * have missed one. */
bool learner_run_is_in_doubt(uint64_t import_us, const struct execution *run);
bool learner_total_is_in_doubt(uint64_t import_us, const struct job *job, struct usage total);
/* The longest list that serves this job and two recent ones. It may be empty. */
struct job_imports learner_find_recurring(const struct learner_state *state,
                                          const struct job_imports *job, struct strings plain);
/* The one that was made for just this list, or NULL. */
struct learned_imports *learner_find(const struct learner_state *state,
                                     const struct job_imports *imports);
/* Whether saving `cpu_us` is worth a fork server, where another saves `saved_us` already. */
bool learner_could_gain(uint64_t cpu_us, uint64_t saved_us);
/* For one whose trial has just given its plan: whether it saves enough over those in use. */
bool learner_would_pay(const struct learner_state *state, const struct learned_imports *tried);
/* The next to have its trial, or NULL. No tenant has two in a row while another waits. */
struct learned_imports *learner_next_trial(const struct learner_state *state,
                                           const char *last_tenant, int64_t now_ms);
/* The least recently used of the tenant that has most. Never one that is on trial. */
struct learned_imports *learner_choose_to_drop(const struct learner_state *state);
