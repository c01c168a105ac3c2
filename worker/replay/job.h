/* Whether a recorded run can be repeated, and the job that repeats it. */
#pragma once

#include "db/record.h"

/* Why a run is not compared. */
struct replay_skip {
    const char *reason; /* NULL if it is compared. */
    char message[512];
    bool changed_nothing; /* So the later steps of its session do not depend on it. */
};

struct replay_skip skip_because(const char *reason, const char *format, ...) PRINTF(2, 3);
/* Judges a record that was read with its content. */
struct replay_skip skip_of_record(const struct record *record, bool allows_side_effects);
/* Judges the result of a replay. */
struct replay_skip skip_of_result(struct span result);

struct replay_target {
    const char *id;
    int64_t original;
    const char *image;   /* NULL for the recorded one. */
    const char *session; /* The new session's name, for a step of one. */
};

/* Adds the job: the recorded one, pinned to the image, limits and versions that it ran with. */
void replay_job_build(const struct record *record, const struct replay_target *target,
                      struct buf *out);
/* Adds the job that closes the new session. */
void replay_job_close(const char *tenant, const struct replay_target *target, struct buf *out);
