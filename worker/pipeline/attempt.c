#include "pipeline/attempt.h"

#include "common/json_write.h"

struct live *passage_begin_stream(struct passage *passage)
{
    const struct job *job = passage->job;
    if (!job->stream || !passage->ticket->sink.send)
        return NULL;
    passage->live = live_create(passage->ticket->sink, job->id, job->limits.output_bytes);
    return &passage->live;
}

static void complete_access(struct passage *passage)
{
    struct gate *gate = passage->session ? passage->session->gate : passage->gate;
    if (passage->access.len == 0)
        return;
    if (passage->gate)
        gate_close(passage->gate);
    if (gate)
        gate_take_record(gate, &passage->access);
    json_close_object(&passage->access);
    passage->result.access = buf_span(&passage->access);
}

void step_let_go(struct passage *passage)
{
    if (passage->live.sink.send)
        live_finish(&passage->live);
    complete_access(passage);
    passage->result.findings = buf_span(&passage->ticket->findings.json);
    passage->result.dependencies = buf_span(&passage->ticket->dependencies);
    performance_end(&passage->performance);
    if (passage->session)
        sessions_release(passage->pipeline->runner.sessions, passage->session);
    passage->session = NULL;
}

void passage_free(struct passage *passage)
{
    result_free(&passage->result);
    receipt_free(&passage->packages);
    gate_release(passage->gate);
    buf_free(&passage->access);
    live_free(&passage->live);
    arena_free(&passage->arena);
}
