#include "mcp/call.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/json.h"
#include "common/json_write.h"
#include "mcp/content.h"

void mcp_call_take_result(struct mcp_call *call, const struct result_view *result)
{
    mcp_result_handler *on_result = call->on_result;
    call->on_result = NULL;
    on_result(call, result);
}

void mcp_call_fail(struct mcp_call *call, const char *format, ...)
{
    char text[2 * KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    mcp_add_text(&call->content, span_of(text));
    call->on_result = NULL;
    call->failed = true;
}

void mcp_call_respond(struct mcp_call *call, const struct mcp_message *request, const char *handle,
                      struct buf *out)
{
    /* In the text too, since most hosts show the model nothing else. */
    if (handle)
        mcp_add_note(&call->content,
                     "[sandbox] %s\nPass this as `" MCP_HANDLE_ARGUMENT
                     "` in later calls, to keep its files and variables.",
                     handle);
    json_close_array(&call->content);
    mcp_begin_result(request, handle, out);
    json_put_raw(out, "content", buf_span(&call->content));
    json_put_bool(out, "isError", call->failed);
    mcp_end_result(out);
}

void mcp_call_free(struct mcp_call *call)
{
    mcp_step_free(&call->step);
    arena_free(&call->arena);
    buf_free(&call->bytes);
    buf_free(&call->content);
}

struct span mcp_call_text(struct mcp_call *call, const char *name)
{
    return json_string(json_get(call->arguments, name), &call->arena);
}

bool mcp_call_whole_number(struct mcp_call *call, const char *name, uint64_t least, uint64_t most,
                           uint64_t *number)
{
    struct span value = json_get_non_null(call->arguments, name);
    double given = json_number(value);
    if (!value.data)
        return true;
    if (given < (double)least || given > (double)most || given != floor(given)) {
        mcp_call_fail(call, "%s: must be a whole number from %" PRIu64 " to %" PRIu64, name, least,
                      most);
        return false;
    }
    *number = (uint64_t)given;
    return true;
}

struct buf *mcp_call_begin_step(struct mcp_call *call, enum op op)
{
    return mcp_step_begin(&call->step, op, call->offer->config);
}

void mcp_call_await(struct mcp_call *call, mcp_result_handler *on_result)
{
    struct error err = {0};
    if (mcp_step_end(&call->step, &err))
        call->on_result = on_result;
    else
        mcp_call_fail(call, "%s", err.message);
}

bool mcp_call_check(struct mcp_call *call, const struct result_view *result)
{
    if (result->status != STATUS_OK)
        mcp_call_fail(call, "%s", result->error_message ?: result->status_text);
    return result->status == STATUS_OK;
}
