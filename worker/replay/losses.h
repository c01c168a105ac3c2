/* A session loses things where it wakes or is forked. A replay is paused wherever its original
 * woke, so that it loses the same, and this checks that it did. */
#pragma once

#include "common/timestamp.h"
#include "replay/skip.h"

/* Start with {0}. */
struct replay_losses {
    char woke_at[TIMESTAMP_SIZE]; /* When the step ended that told of the original's last wake. */
    int64_t wake_run;             /* That step, until the replay has woken too. */
    char expected[SHA256_HEX_SIZE];
    /* If it has a reason, the two sessions' states may differ, through no fault of the code. */
    struct replay_skip doubt;
};

/* Whether the original woke for this step. It is true once for each wake. */
bool losses_note_original(struct replay_losses *losses, const struct record *step);
/* For each result of a step that the replay has repeated. */
void losses_note_replay(struct replay_losses *losses, const struct record *step,
                        const struct result_view *result);
/* For a pause that has failed. */
void losses_note_not_paused(struct replay_losses *losses, const struct result_view *result);
