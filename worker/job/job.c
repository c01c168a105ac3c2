#include "job/job.h"

const char *op_name(enum op op)
{
    static const char *const names[OP_COUNT] = {
        [OP_RUN] = "run",
        [OP_TURN] = "run",
        [OP_OPEN] = "session.open",
        [OP_WRITE] = "session.write",
        [OP_READ] = "session.read",
        [OP_LIST] = "session.list",
        [OP_CLOSE] = "session.close",
    };
    return names[op];
}

bool op_is_side_step(enum op op)
{
    return op == OP_READ || op == OP_LIST;
}

void job_inherit_context(struct job *job, const char *user_id, const char *agent_id)
{
    if (!job->user_id && user_id)
        job->user_id = arena_copy(&job->arena, span_of(user_id));
    if (!job->agent_id && agent_id)
        job->agent_id = arena_copy(&job->arena, span_of(agent_id));
}

const char *job_code_hash(const struct job *job, char hash[SHA256_HEX_SIZE])
{
    if (!job->sent_code.data)
        return NULL;
    sha256_hex(job->sent_code, hash);
    return hash;
}

void job_free(struct job *job)
{
    arena_free(&job->arena);
}
