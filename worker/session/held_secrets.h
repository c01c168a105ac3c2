/* Finds the secrets that a session's code has put in its variables or files. A checkpoint lists
 * them, so that they stay masked in its forks after the secret has changed. It lists no others,
 * since that would store what it does not hold anyway. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"

/* All zero if there is nothing to look for. */
struct held_secrets {
    struct watched_secret *watched;
    size_t count, longest;
    struct buf window; /* The end of what it has seen, since a secret may lie across two pieces. */
    struct arena arena;
};

/* Borrows the values: all that the session masks. */
struct held_secrets held_secrets_watch(struct strings values);
/* For one piece of a stream after another. */
void held_secrets_scan(struct held_secrets *held, struct span bytes);
/* For the paths and the content in a chunk of an archive. */
void held_secrets_scan_files(struct held_secrets *held, struct span chunk);
/* Those found, percent-encoded, each in one spelling. */
struct strings held_secrets_list(const struct held_secrets *held, struct arena *arena);
void held_secrets_free(struct held_secrets *held);

/* Adds such a list, in each of its encodings, to what a session masks. */
void held_secrets_mask_too(struct strings listed, struct strings *values, struct arena *arena);
