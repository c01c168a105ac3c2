/* A checkpoint in the making: its chunks so far, each of which the store has. For whoever holds the
 * history's mutex. Errors are those of checkpoint_take. */
#pragma once

#include "db/checkpoints.h"
#include "session/checkpoint.h"
#include "session/held_secrets.h"
#include "session/not_kept.h"

/* Set the first five members, and zero the rest. */
struct checkpoint_draft {
    struct session *session;
    const struct checkpoint_request *request;
    const struct new_checkpoint *row; /* Without its content. */
    uint64_t changes;                 /* The session's count, as it began. */
    uint64_t quota_room;              /* UINT64_MAX if it counts against none. */

    struct buf chunks;  /* Of struct manifest_chunk. */
    struct buf learned; /* Of struct known_chunk: each chunk, under each of its keys. */
    uint64_t size;
    struct held_secrets secrets;
};

/* How far it has come. */
struct draft_mark {
    size_t chunks, learned;
    uint64_t size;
};

/* The most that any checkpoint may take. */
uint64_t checkpoint_max_bytes(const struct config *config);
/* Adds to an error that says how large something is. It is false. */
bool checkpoint_refuse_too_large(const struct config *config, struct error *err);

/* Whether it is still wanted, and in time. */
MUST_CHECK bool draft_check(const struct checkpoint_draft *draft, struct error *err);
/* A stamp may be zero. Stores the bytes, unless the history knows their digest. */
MUST_CHECK bool draft_add_bytes(struct checkpoint_draft *draft, struct digest stamp,
                                struct digest digest, struct span bytes, struct error *err);
/* For a chunk that the history has under its digest or, if that is zero, its stamp. */
MUST_CHECK bool draft_add_known(struct checkpoint_draft *draft, struct digest stamp,
                                struct digest digest, struct error *err);

struct draft_mark draft_mark(const struct checkpoint_draft *draft);
/* Drops the chunks since then. The history learns of them, so that none is stored twice. */
void draft_rewind(struct checkpoint_draft *draft, struct draft_mark mark);
void draft_free(struct checkpoint_draft *draft);
