/* Compares a replay's result with the recorded one. docs/replay.md lists what counts. */
#pragma once

#include "replay/processes.h"

struct replayed_run {
    const struct record *original;
    const struct result_view *result;
    const struct followed_process *process; /* If this read found its end. Or NULL. */
    const char *note;                       /* What may explain a difference. Or NULL. */
};

/* Adds an array of {"field","diff"} with the first few differences, and returns how many there are
 * in all. */
size_t list_differences(const struct replayed_run *run, struct buf *out);
