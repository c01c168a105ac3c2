/* How an attempt ends: with a result, or with a reason to come back. */
#pragma once

#include "job/result.h"
#include "pipeline/delivery.h"

/* Why a job may not run. Start with {0}. */
struct refusal {
    enum status status;
    const char *code; /* NULL if nothing is refused. */
    char message[sizeof(((struct result *)NULL)->error_message)];
};

void refusal_set(struct refusal *refusal, enum status status, const char *code, const char *format,
                 ...) PRINTF(4, 5);

enum outcome_state {
    OUTCOME_RESULT,         /* `result` is the answer, and is to be recorded. */
    OUTCOME_STORED,         /* The answer is the stored result of an earlier run. */
    OUTCOME_POSTPONED,      /* There is no answer yet, and the claim is to be given up. */
    OUTCOME_SUSPENDED,      /* The same, but the next attempt goes on under this claim. */
    OUTCOME_SANDBOX_FAILED, /* `err` says how. It has yet to become one of the others. */
};

struct outcome {
    enum outcome_state state;
    enum next_action next;
    struct result result;
    /* Becomes the result only after the claim, since a job that has run before gets its stored
     * result, even if it would be refused now. */
    struct refusal deferred_refusal;
    struct error *err; /* Borrowed. */
    int64_t notices;   /* The serial of those that the result has of its session. */

    /* What the result borrows. */
    struct buf access; /* An unclosed JSON object, or empty. */
    struct arena arena;
};

/* For a delivery that has been decoded. */
struct outcome outcome_create(const struct delivery *delivery, const char *worker,
                              struct error *err);
void outcome_free(struct outcome *outcome);

/* Each ends the attempt, and is false, so that a stage can return it. */
#define outcome_fail(outcome, ...) (result_fail(&(outcome)->result, __VA_ARGS__), error_false())

static inline bool outcome_postpone(struct outcome *outcome, enum next_action next)
{
    outcome->state = OUTCOME_POSTPONED;
    outcome->next = next;
    return false;
}

static inline bool outcome_suspend(struct outcome *outcome, enum next_action next)
{
    outcome->state = OUTCOME_SUSPENDED;
    outcome->next = next;
    return false;
}

static inline bool outcome_sandbox_failed(struct outcome *outcome)
{
    outcome->state = OUTCOME_SANDBOX_FAILED;
    return false;
}

/* Names the image in the result. `fingerprint` may be NULL. */
void outcome_set_image(struct outcome *outcome, const char *id, const char *fingerprint);
void outcome_set_version(struct outcome *outcome, const char *version);
/* Adds `access`, `findings` and `dependencies` to the result, which borrows from the delivery. */
void outcome_complete(struct outcome *outcome, const struct delivery *delivery);
