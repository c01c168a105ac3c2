#include "job/job.h"

#include <string.h>

const char *op_name(enum op op)
{
    static const char *const names[OP_COUNT] = {
        [OP_RUN] = "run",
        [OP_TURN] = "run",
        [OP_OPEN] = "session.open",
        [OP_WRITE] = "session.write",
        [OP_READ] = "session.read",
        [OP_LIST] = "session.list",
        [OP_STAT] = "session.stat",
        [OP_MKDIR] = "session.mkdir",
        [OP_MOVE] = "session.move",
        [OP_REMOVE] = "session.remove",
        [OP_SNAPSHOT] = "session.snapshot",
        [OP_PAUSE] = "session.pause",
        [OP_CLOSE] = "session.close",
        [OP_PROCESS_START] = "process.start",
        [OP_PROCESS_WRITE] = "process.write",
        [OP_PROCESS_RESIZE] = "process.resize",
        [OP_PROCESS_READ] = "process.read",
        [OP_PROCESS_KILL] = "process.kill",
        [OP_PROCESS_LIST] = "process.list",
        [OP_INTERPRETER_START] = "interpreter.start",
        [OP_INTERPRETER_RESTART] = "interpreter.restart",
        [OP_INTERPRETER_STOP] = "interpreter.stop",
        [OP_INTERPRETER_LIST] = "interpreter.list",
    };
    return names[op];
}

bool op_parse(const char *name, enum op *op)
{
    for (enum op each = OP_RUN; each < OP_COUNT; each++) {
        if (strcmp(name, op_name(each)) == 0) {
            *op = each;
            return true;
        }
    }
    return false;
}

bool op_is_process_step(enum op op)
{
    return op >= OP_PROCESS_START && op <= OP_PROCESS_LIST;
}

bool op_is_interpreter_step(enum op op)
{
    return op >= OP_INTERPRETER_START && op <= OP_INTERPRETER_LIST;
}

bool op_changes_interpreters(enum op op)
{
    return op_is_interpreter_step(op) && op != OP_INTERPRETER_LIST;
}

bool op_brings_files(enum op op)
{
    return op == OP_WRITE || op == OP_MOVE;
}

bool op_changes_files(enum op op)
{
    return op_brings_files(op) || op == OP_MKDIR || op == OP_REMOVE;
}

bool op_is_file_step(enum op op)
{
    return op_changes_files(op) || op == OP_READ || op == OP_LIST || op == OP_STAT;
}

bool op_is_side_step(enum op op)
{
    return op_is_process_step(op) || op_is_file_step(op) || op == OP_INTERPRETER_LIST;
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
