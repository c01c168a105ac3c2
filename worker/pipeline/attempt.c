#include "pipeline/attempt.h"

#include "common/json_write.h"

struct live *attempt_begin_stream(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    if (!job->stream || !attempt->delivery->sink.send)
        return NULL;
    attempt->live = live_create(attempt->delivery->sink, job->id, job->limits.output_bytes);
    return &attempt->live;
}

static void complete_access(struct attempt *attempt)
{
    struct egress_proxy *proxy = attempt->session ? attempt->session->proxy : attempt->proxy;
    if (attempt->access.len == 0)
        return;
    if (attempt->proxy)
        egress_proxy_close(attempt->proxy);
    if (proxy)
        egress_proxy_take_record(proxy, &attempt->access);
    json_close_object(&attempt->access);
    attempt->result.access = buf_span(&attempt->access);
}

void step_let_go(struct attempt *attempt)
{
    if (attempt->live.sink.send)
        live_finish(&attempt->live);
    complete_access(attempt);
    attempt->result.findings = buf_span(&attempt->delivery->findings.json);
    attempt->result.dependencies = buf_span(&attempt->delivery->dependencies);
    lease_end(&attempt->lease);
    if (attempt->session)
        sessions_release(attempt->pipeline->services.sessions, attempt->session);
    attempt->session = NULL;
}

void attempt_free(struct attempt *attempt)
{
    result_free(&attempt->result);
    cache_entry_free(&attempt->packages);
    egress_proxy_release(attempt->proxy);
    buf_free(&attempt->access);
    live_free(&attempt->live);
    arena_free(&attempt->arena);
}
