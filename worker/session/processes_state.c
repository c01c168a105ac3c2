#include "session/processes_state.h"

#include <string.h>
#include <sys/wait.h>

bool processes_call(struct session *session, const struct process_entry *entry,
                    struct process_call call, struct process_reply *reply, struct error *err)
{
    struct process_record *processes = &session->processes;
    if (!processes->side_call)
        processes->side_call = sandbox_open_call(session->box);
    if (!processes->side_call)
        return error_set(err, ERR_UNAVAILABLE, "the session has %d steps under way", MAX_CALLS - 1);
    call.request.place = entry ? (uint64_t)(entry - processes->table.entries) : 0;
    return process_call_make(session, processes->side_call, &call, reply, err);
}

bool processes_list_states(struct session *session, struct process_state states[PROCESS_PLACES],
                           struct error *err)
{
    AUTO_PROCESS_REPLY struct process_reply reply = {0};
    struct process_call call = {.request.action = PROCESS_LIST};
    if (!processes_call(session, NULL, call, &reply, err))
        return false;
    memset(states, 0, PROCESS_PLACES * sizeof *states);
    memcpy(states, buf_text(&reply.rest), MIN(reply.rest.len, PROCESS_PLACES * sizeof *states));
    return true;
}

struct process_entry *processes_find(struct session *session, const struct job *step,
                                     struct done_step *done, struct result *result)
{
    struct process_table *table = &session->processes.table;
    struct process_entry *entry = process_table_find(table, step->process.name);
    if (!process_table_find_step(table, step, done))
        *done = (struct done_step){0};
    if (done->serial && (!entry || entry->serial != done->serial)) {
        result_fail(result, STATUS_SYSTEM_ERROR, "turn_in_doubt",
                    "the step has run, its result is lost, and its process has been replaced");
        return NULL;
    }
    if (!entry)
        result_fail(result, STATUS_INVALID, "process_not_found",
                    "the session has no process \"%s\"; start it with process.start. None outlasts "
                    "a pause, or a move to another worker",
                    step->process.name);
    return entry;
}

void processes_answer(const struct process_state *state, struct result *result)
{
    struct execution *execution = &result->execution;
    int status = state->running ? 0 : (int)(state->wait_status & 0xFFFF);
    execution->ran = true;
    execution->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    execution->exit_code = execution->signal ? 128 + execution->signal : WEXITSTATUS(status);
    result->process.pid = (uint32_t)state->pid;
    result->process.running = state->running;
    result->process.out_of_memory = state->out_of_memory;
    result->process.timed_out = state->timed_out;
}
