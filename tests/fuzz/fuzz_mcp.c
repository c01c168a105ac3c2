/* The input is a line from an MCP host. It also stands for a result and for a file, as the tools
 * would show them. */
#include "common/json_write.h"
#include "mcp/content.h"
#include "mcp/message.h"
#include "tests/fuzz/support.h"

static void add_content(struct buf *out, struct span input)
{
    struct span result = {0};
    struct error err = {0};
    json_open_array(out, "content");
    if (json_check(input, &result, &err))
        mcp_add_result(out, result);
    mcp_add_file(out, "file", input, 0, input.len);
    json_close_array(out);
}

static void respond(const struct mcp_message *message, struct span input, struct buf *out)
{
    if (message->kind == MCP_REFUSE) {
        REQUIRE(message->code < 0 && is_set(message->reason));
        mcp_write_error(message, message->code, message->reason, out);
    } else if (message->kind == MCP_INITIALIZE || message->kind == MCP_DISCOVER) {
        mcp_write_capabilities(message, out);
    } else {
        mcp_begin_result(message, out);
        if (message->kind == MCP_CALL_TOOL)
            add_content(out, input);
        mcp_end_result(out);
    }
}

static void require_response(const struct mcp_message *message, struct span input)
{
    AUTO_BUF struct buf out = {.max = MIB};
    respond(message, input, &out);
    REQUIRE(!out.overflowed && !memchr(out.data, '\n', out.len));
    struct span response = require_json(buf_span(&out));
    REQUIRE(span_is(json_get(response, "jsonrpc"), "\"2.0\""));
    REQUIRE(!json_get(response, "result").data != !json_get(response, "error").data);
    struct span id = json_get(response, "id");
    REQUIRE(message->id.data ? mcp_same_id(message->id, id) : span_is(id, "null"));
    REQUIRE(message->id.data || message->kind == MCP_REFUSE);

    /* Or two servers that were joined would answer each other for ever. */
    AUTO_ARENA struct arena arena = {0};
    struct mcp_line echo = mcp_parse(response, &arena);
    REQUIRE(echo.count == 1 && echo.messages[0].kind == MCP_IGNORE);
}

static bool is_answered(const struct mcp_message *message)
{
    return message->kind != MCP_IGNORE && message->kind != MCP_CANCEL;
}

void fuzz(struct span input)
{
    AUTO_ARENA struct arena arena = {0};
    struct mcp_line line = mcp_parse(input, &arena);
    REQUIRE(line.count <= (line.is_batch ? MCP_MAX_BATCH : 1));
    for (size_t i = 0; i < line.count; i++)
        if (is_answered(&line.messages[i]))
            require_response(&line.messages[i], input);

    struct span object = {0};
    struct error err = {0};
    if (json_check(input, &object, &err) && json_get(object, "id").data &&
        json_get(object, "method").data)
        REQUIRE(line.count == 1 && is_answered(&line.messages[0]));
}
