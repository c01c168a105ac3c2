/* Decides whether a recorded run can be repeated, and whether its replay can be compared. */
#pragma once

#include "db/audit_read.h"
#include "job/result_view.h"
#include "replay/changes.h"

/* Why a run is not compared. */
struct replay_skip {
    const char *reason; /* NULL if it is compared. */
    char message[512];
    bool changed_nothing; /* So the later steps of its session do not depend on it. */
};

struct replay_skip skip_because(const char *reason, const char *format, ...) PRINTF(2, 3);
/* Before the replay. The record must have been read with its content. */
struct replay_skip skip_of_record(const struct record *record, bool allows_side_effects);
/* Also before it: whether the job can be judged in the new way. */
struct replay_skip skip_of_changes(const struct record *record,
                                   const struct replay_changes *changes);
/* After the replay, by its result. */
struct replay_skip skip_of_result(const struct result_view *result);
/* Also after it: whether the original, read anew, still has a result to compare with. */
struct replay_skip skip_of_original(const struct record *record);
