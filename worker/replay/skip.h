/* Decides whether a recorded run can be repeated, and whether its replay can be compared. */
#pragma once

#include "db/audit_read.h"
#include "job/result_view.h"

/* Why a run is not compared. */
struct replay_skip {
    const char *reason; /* NULL if it is compared. */
    char message[512];
    bool changed_nothing; /* So the later steps of its session do not depend on it. */
};

struct replay_skip skip_because(const char *reason, const char *format, ...) PRINTF(2, 3);
/* Before the replay. The record must have been read with its content. */
struct replay_skip skip_of_record(const struct record *record, bool allows_side_effects);
/* After the replay, by its result. */
struct replay_skip skip_of_result(const struct result_view *result);
