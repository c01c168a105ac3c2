/* Stores a session, so that pipeline/session_restore.h can make it anew on any worker. Only what
 * has changed since its last checkpoint leaves the container. */
#pragma once

#include "blob/blob_store.h"
#include "session/session.h"

struct checkpoint_request {
    const struct config *config;
    struct db_pool *db;
    struct blob_store *blobs;
    const char *worker;
    /* Both NULL for the session's automatic checkpoint. That one replaces the last, counts against
     * no quota, and is committed only while `sessions` has the session as this worker's. */
    const char *snapshot, *step_id;

    /* session->changes, from a moment when no step was changing it. A step raises the count before
     * it acts, so a later reading could count one that the checkpoint does not hold. */
    uint64_t changes;
    uint32_t memory_mb; /* What the session may take meanwhile, as its charge counts that. */
    int cancel_fd;      /* May be -1. */
    int64_t deadline_ms;
    bool yields;             /* It is given up as soon as session->changes rises. */
    bool may_lose_variables; /* If they cannot be saved, it goes on with the rest. */
    struct span notes;       /* Any JSON, or absent. A restore gives it back. */
};

/* Start with {0}. */
struct checkpoint_report {
    struct buf not_kept; /* A JSON array of the variables, and the paths, that it does not hold. */
    bool lost_variables; /* One or more of them. */
    uint32_t inner_work; /* As in struct variables_report. */
    struct strings packages, modules; /* As in struct session_needs. */
    struct arena arena;
};
void checkpoint_report_free(struct checkpoint_report *report);
#define AUTO_CHECKPOINT_REPORT __attribute__((cleanup(checkpoint_report_free)))

/* For a complete session that the caller shares or has acquired. It waits for any other checkpoint
 * of that session to end. A failure leaves the previous checkpoint whole:
 *   ERR_CONFLICT     it was overtaken or cancelled, or the session is no longer this worker's
 *   ERR_TOO_LARGE    it is past a setting, or took too long
 *   ERR_NO_MEMORY    the session has no memory to spare for it
 *   ERR_OVER_QUOTA   the tenant has no room for the snapshot
 *   ERR_INVALID      content that it would hold has been erased from the audit
 *   ERR_UNAVAILABLE  the database or S3 is away. The commit may have happened
 *   ERR_SYSTEM       anything else; sandbox_has_ended says whether the container is lost */
MUST_CHECK bool checkpoint_take(struct session *session, const struct checkpoint_request *request,
                                struct checkpoint_report *report, struct error *err);
