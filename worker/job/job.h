/* A job, decoded and validated. docs/jobs.md describes each field. */
#pragma once

#include "common/crypto.h"
#include "config/config.h"

enum { MAX_ID_BYTES = 255, MAX_JOB_FILES = 10000, MAX_CASES = 10000 };

struct job_file {
    const char *path; /* Relative, with no "." or "..". */
    struct span content;
    bool executable;
};

struct job_case {
    struct span stdin_bytes;
    struct span expected_stdout; /* May be absent. */
};

struct job {
    const char *id, *tenant;
    const char *user_id, *agent_id, *image; /* Each may be NULL. */
    const struct language *language;
    struct span code, stdin_bytes;
    struct span input; /* JSON text, or absent. */
    struct strings args, outputs;
    struct strings env; /* NAME=value */
    struct job_file *files;
    size_t file_count;
    struct job_case *cases;
    size_t case_count;
    bool graded; /* It has `cases`, valid or not. */
    bool stop_on_failure, fresh;
    struct limits limits;
    bool has_deadline;
    int64_t deadline_wall_ms;
    int64_t replay_of; /* The run that this one repeats, or 0. */
    /* Equal for two jobs that ask for the same thing. The audit stores it, so the way that it is
     * computed must never change for a field that exists. */
    char fingerprint[SHA256_HEX_SIZE];
    struct arena arena;
};

/* Borrows `body` and `config` for the job's life. `fallback_id` may be NULL.
 *
 * Even on failure the job has an id and a tenant, and as much else as could be read, so that it
 * can be answered and audited. Call job_free either way. */
MUST_CHECK bool job_decode(struct job *job, struct span body, const char *fallback_id,
                           const struct config *config, struct error *err);
void job_free(struct job *job);
