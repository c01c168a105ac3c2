/* What a live session remembers for its next checkpoint: where it comes from, and which chunks the
 * store has. That is only a hint, since a commit checks it. */
#pragma once

#include <pthread.h>

#include "session/manifest.h"

/* A chunk, under its digest or under a stamp from init. */
struct known_chunk {
    struct digest key;
    struct manifest_chunk chunk;
};

struct checkpoint_history {
    /* Fixed once the session is complete. */
    struct buf request;   /* From open_request_keep. */
    struct buf ancestors; /* The lineage of the checkpoint that it was forked from, or empty. */
    int64_t restored_id;  /* The checkpoint that it was made from, or 0. */

    _Atomic int64_t last_run; /* The latest of its steps to begin. */

    pthread_mutex_t mutex; /* A checkpoint holds it from start to end, and with it the rest. */
    struct buf known;      /* Of struct known_chunk, sorted by key, each once. */
    struct buf uploads;    /* The SHA-256 of each chunk that was stored since the last commit. */
    uint64_t uploaded_bytes;
};

void history_free(struct checkpoint_history *history);
void history_note_run(struct checkpoint_history *history, int64_t run);

/* NULL if it is unknown. Valid until the history changes. */
const struct manifest_chunk *history_find(const struct checkpoint_history *history,
                                          struct digest key);
/* `more` has struct known_chunk. What it knew before is dropped if there is no room for both. */
void history_learn(struct checkpoint_history *history, struct span more);
void history_learn_manifest(struct checkpoint_history *history, const struct manifest *manifest);
/* `hashes` has sorted SHA-256 sums. */
void history_forget(struct checkpoint_history *history, struct span hashes);
