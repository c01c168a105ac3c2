#include "mcp/run_tools.h"

#include <inttypes.h>
#include <math.h>

#include "common/json.h"
#include "common/json_write.h"
#include "job/process_step.h"
#include "mcp/content.h"

enum { DEFAULT_WAIT_MS = 5000 };

static void on_code_run(struct mcp_call *call, const struct result_view *result)
{
    mcp_add_result(&call->content, result, call->image_bytes);
    call->failed = result->status != STATUS_OK;
}

void mcp_run_code(struct mcp_call *call)
{
    struct error err = {0};
    const char *name = mcp_call_text(call, "language").data;
    const struct language *language = call->offer->language;
    if (is_set(name))
        language = config_find_language(call->offer->config, name, &err);
    if (!language) {
        mcp_call_fail(call, "%s", err.message);
        return;
    }
    struct span timeout = json_get_non_null(call->arguments, "timeout");
    double timeout_ms = ceil(json_number(timeout) * 1000);
    if (timeout.data && (timeout_ms < 1 || timeout_ms > UINT32_MAX)) {
        mcp_call_fail(call, "timeout: must be a positive number of seconds");
        return;
    }

    struct buf *fields = mcp_call_begin_step(call, OP_TURN);
    struct span dependencies = json_get(call->arguments, "dependencies");
    json_put_raw(fields, "code", json_get(call->arguments, "code"));
    if (json_count(dependencies))
        json_put_raw(fields, "dependencies", dependencies);
    call->step.language = language;
    call->step.timeout_ms = (uint32_t)timeout_ms;
    call->may_wait = true;
    mcp_call_await(call, on_code_run);
}

static void on_process_started(struct mcp_call *call, const struct result_view *result)
{
    if (!mcp_call_check(call, result))
        return;
    struct span name = json_get(buf_span(&call->step.fields), "process");
    mcp_add_note(&call->content, "Started the process %.*s. read_process gives its output.",
                 (int)name.len, name.data);
}

void mcp_start_process(struct mcp_call *call)
{
    const char *name = mcp_call_text(call, "process").data;
    const char *cwd = mcp_call_text(call, "cwd").data;
    if (!is_set(name))
        name = arena_printf(&call->arena, "p-%06" PRIx64, random_u64() >> 40);
    struct buf *fields = mcp_call_begin_step(call, OP_PROCESS_START);
    json_put_text(fields, "process", name);
    json_put_raw(fields, "command", json_get(call->arguments, "command"));
    if (is_set(cwd))
        json_put_text(fields, "cwd", cwd);
    mcp_call_await(call, on_process_started);
}

/* read_process writes and signals first, if it is asked to. */

static struct buf *begin_process_step(struct mcp_call *call, enum op op)
{
    struct buf *fields = mcp_call_begin_step(call, op);
    json_put_raw(fields, "process", json_get(call->arguments, "process"));
    return fields;
}

static double wait_ms_of(const struct mcp_call *call)
{
    struct span wait = json_get_non_null(call->arguments, "wait");
    return wait.data ? ceil(json_number(wait) * 1000) : DEFAULT_WAIT_MS;
}

static void on_process_read(struct mcp_call *call, const struct result_view *result)
{
    if (mcp_call_check(call, result))
        mcp_add_process_output(&call->content, result);
}

static void read_output(struct mcp_call *call)
{
    json_put_int(begin_process_step(call, OP_PROCESS_READ), "wait_ms", (int64_t)wait_ms_of(call));
    mcp_call_await(call, on_process_read);
}

static void on_process_signalled(struct mcp_call *call, const struct result_view *result)
{
    if (mcp_call_check(call, result))
        read_output(call);
}

static void signal_and_read(struct mcp_call *call)
{
    struct span signal = mcp_call_text(call, "signal");
    if (!signal.len) {
        read_output(call);
        return;
    }
    json_put_span(begin_process_step(call, OP_PROCESS_KILL), "signal", signal);
    mcp_call_await(call, on_process_signalled);
}

static void on_process_written(struct mcp_call *call, const struct result_view *result)
{
    if (mcp_call_check(call, result))
        signal_and_read(call);
}

void mcp_read_process(struct mcp_call *call)
{
    if (wait_ms_of(call) < 0 || wait_ms_of(call) > MAX_PROCESS_WAIT_MS) {
        mcp_call_fail(call, "wait: must be from 0 to %d seconds", MAX_PROCESS_WAIT_MS / 1000);
        return;
    }
    call->may_wait = true;
    struct span input = mcp_call_text(call, "stdin");
    bool ends_input = span_is(json_get(call->arguments, "eof"), "true");
    if (!input.len && !ends_input) {
        signal_and_read(call);
        return;
    }
    struct buf *fields = begin_process_step(call, OP_PROCESS_WRITE);
    if (input.len)
        json_put_raw(fields, "stdin", json_get(call->arguments, "stdin"));
    json_put_bool(fields, "eof", ends_input);
    mcp_call_await(call, on_process_written);
}
