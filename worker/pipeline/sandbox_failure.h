/* What becomes of a job whose sandbox failed: a result, another attempt, or a wait for Docker. */
#pragma once

#include "pipeline/attempt.h"

enum { MAX_SANDBOXES_LOST = 3 };

struct sandbox_failure {
    struct error cause;
    uint32_t lost_before; /* How many sandboxes this delivery has lost already. */
    bool starved;         /* The sandbox is sound, but other work kept the job from the CPUs. */
    bool cancelled, overdue, engine_is_away;
};

/* The decision alone. With NEXT_REPLY, it has filled the result. */
enum next_action sandbox_failure_decide(const struct sandbox_failure *failure,
                                        const struct job *job, const struct config *config,
                                        struct result *result);

/* Gathers the facts, and turns OUTCOME_SANDBOX_FAILED into what was decided. */
void sandbox_failure_handle(const struct attempt *attempt, bool starved, uint32_t *sandboxes_lost,
                            struct outcome *outcome);

/* The result of a job that was stopped by worker.delivery_timeout_s. */
void result_fail_overdue(struct result *result, const struct config *config);
