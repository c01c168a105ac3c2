/* The input is a line from an MCP host. It also stands for a result and for a file, as the tools
 * would show them. */
#include "common/json_write.h"
#include "mcp/content.h"
#include "mcp/message.h"
#include "tests/fuzz/support.h"

static void require_sound_view(const struct result_view *view, struct arena *arena)
{
    REQUIRE(view->status == STATUS_SYSTEM_ERROR ||
            strcmp(view->status_text, status_name(view->status)) == 0);
    REQUIRE(view->graded || !view->passed);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        REQUIRE(result_view_bytes(view, stream, arena).len <= view->json.len);
    for (struct json_members it = {.rest = view->files_json}; json_next(&it);) {
        struct file_view file = file_view_decode(it.value, arena);
        AUTO_BUF struct buf content = {0};
        REQUIRE(file.path && (file_view_read(&file, &content) || !content.len));
    }
    struct access_view access = access_view_decode(view->access_json);
    REQUIRE(access.has_volumes || !access.may_write_volumes);
}

/* Any JSON at all can be decoded as a result. */
static void try_as_result(struct span json)
{
    AUTO_ARENA struct arena arena = {0};
    struct result_view view = result_view_decode(json, &arena);
    require_sound_view(&view, &arena);
    for (struct json_members it = {.rest = view.cases_json}; json_next(&it);) {
        struct result_view one_case = result_view_decode(it.value, &arena);
        require_sound_view(&one_case, &arena);
    }
}

static void add_content(struct buf *out, struct span input)
{
    AUTO_ARENA struct arena arena = {0};
    struct span json = {0};
    struct error err = {0};
    json_open_array(out, "content");
    if (json_check(input, &json, &err)) {
        struct result_view result = result_view_decode(json, &arena);
        mcp_add_result(out, &result, SIZE_MAX);
        mcp_add_process_output(out, &result);
        mcp_add_listing(out, &result);
    }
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
        mcp_begin_result(message, NULL, out);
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
    struct mcp_line reread = mcp_parse(response, &arena);
    REQUIRE(reread.count == 1 && reread.messages[0].kind == MCP_IGNORE);
}

void fuzz(struct span input)
{
    AUTO_ARENA struct arena arena = {0};
    struct mcp_line line = mcp_parse(input, &arena);
    REQUIRE(line.count <= (line.is_batch ? MCP_MAX_BATCH : 1));
    for (size_t i = 0; i < line.count; i++)
        if (mcp_wants_response(&line.messages[i]))
            require_response(&line.messages[i], input);

    struct span object = {0};
    struct error err = {0};
    if (!json_check(input, &object, &err))
        return;
    try_as_result(object);
    if (json_get(object, "id").data && json_get(object, "method").data)
        REQUIRE(line.count == 1 && mcp_wants_response(&line.messages[0]));
}
