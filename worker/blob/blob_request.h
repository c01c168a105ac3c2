/* Answers the operations whose names begin with "blob." or "snapshot.", which docs/blobs.md and
 * docs/snapshots.md describe. They are no jobs: none is audited, and each is safe to repeat. */
#pragma once

#include "blob/blob_store.h"
#include "job/status.h"

/* With these, a message fits even a broker that takes only 512 KiB. */
#define BLOB_PIECE_BYTES (256 * KIB)
enum { MAX_BLOBS_ASKED = 5000 };

/* `object` has passed json_check. */
bool blob_request_is_one(struct span object);

struct blob_request_origin {
    const struct config *config;
    const char *sender; /* The AMQP user_id, or "". */
    uint64_t size;      /* More than the message holds if it was too large to keep. */
};

/* Returns the answer, also to a request that fails. The caller frees it. */
struct buf blob_request_answer(struct blob_store *store, struct span message,
                               const struct blob_request_origin *origin);

/* How a sender is told of one kind of the store's errors, over AMQP and over HTTP. */
struct blob_failure {
    enum error_code error;
    enum status status;
    unsigned http_status;
    const char *code;
    /* If set, it replaces the store's own message, which may name a server, and is logged. */
    const char *message;
};
const struct blob_failure *blob_failure_of(enum error_code error);
/* For the sender: the error that a code stands for. */
enum error_code blob_failure_parse(const char *code);
