#include "mcp/message.h"

#include <string.h>

#include "common/json.h"
#include "common/json_write.h"
#include "common/version.h"

#define META "io.modelcontextprotocol/"

enum { MAX_ID_TEXT = 1024, CACHE_MS = 3600000 };

/* Newest first. */
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};

static const struct {
    const char *name;
    enum mcp_kind kind;
} methods[] = {
    {"initialize", MCP_INITIALIZE}, {"server/discover", MCP_DISCOVER}, {"ping", MCP_PING},
    {"tools/list", MCP_LIST_TOOLS}, {"tools/call", MCP_CALL_TOOL},
};

static bool is_string(struct span value, const char *text)
{
    AUTO_ARENA struct arena arena = {0};
    return span_is(json_string(value, &arena), text);
}

static bool is_id(struct span value)
{
    enum json_type type = json_type_of(value);
    return (type == JSON_STRING || type == JSON_NUMBER) && value.len <= MAX_ID_TEXT;
}

static struct mcp_message refusal(struct mcp_message message, enum mcp_code code,
                                  const char *reason)
{
    message.kind = MCP_REFUSE;
    message.code = code;
    message.reason = reason;
    return message;
}

static struct mcp_message parse_request(struct mcp_message message, struct span method)
{
    struct span meta = json_get(message.params, "_meta");
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        if (is_string(method, methods[i].name))
            message.kind = methods[i].kind;
    if (message.kind != MCP_INITIALIZE)
        message.version = json_get(meta, META "protocolVersion");
    if (is_id(json_get(meta, "progressToken")))
        message.progress_token = json_get(meta, "progressToken");

    if (json_type_of(message.params) != JSON_OBJECT && json_type_of(message.params) != JSON_NULL)
        return refusal(message, MCP_INVALID_PARAMS, "params must be an object");
    if (message.version.data || message.kind == MCP_DISCOVER) {
        if (json_type_of(message.version) != JSON_STRING)
            return refusal(message, MCP_INVALID_PARAMS, "_meta needs " META "protocolVersion");
        if (!is_string(message.version, MCP_STATELESS_VERSION))
            return refusal(message, MCP_UNSUPPORTED_VERSION, "unsupported protocol version");
        if (json_type_of(json_get(meta, META "clientCapabilities")) != JSON_OBJECT)
            return refusal(message, MCP_INVALID_PARAMS, "_meta needs " META "clientCapabilities");
    }
    if (message.kind == MCP_IGNORE)
        return refusal(message, MCP_METHOD_NOT_FOUND, "no such method; this server has tools only");
    return message;
}

static struct mcp_message parse_message(struct span object)
{
    struct span id = json_get(object, "id");
    struct span method = json_get(object, "method");
    struct mcp_message message = {.method = method, .params = json_get(object, "params")};
    if (is_id(id))
        message.id = id;
    if (!method.data && (json_get(object, "result").data || json_get(object, "error").data))
        return message;
    if (!is_string(json_get(object, "jsonrpc"), "2.0") || json_type_of(method) != JSON_STRING)
        return refusal(message, MCP_INVALID_REQUEST,
                       "a message must be an object with \"jsonrpc\":\"2.0\" and a method");
    if (id.data && !is_id(id))
        return refusal(message, MCP_INVALID_REQUEST, "an id must be a number or a short string");
    if (id.data)
        return parse_request(message, method);

    struct span target = json_get(message.params, "requestId");
    if (is_string(method, "notifications/cancelled") && is_id(target))
        return (struct mcp_message){.kind = MCP_CANCEL, .id = target};
    return message;
}

static struct mcp_line single(struct mcp_message message, struct arena *arena)
{
    struct mcp_line line = {.messages = arena_alloc(arena, sizeof message), .count = 1};
    line.messages[0] = message;
    return line;
}

static bool is_blank(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!text.data[i] || !strchr(" \t\r", text.data[i]))
            return false;
    return true;
}

struct mcp_line mcp_parse(struct span text, struct arena *arena)
{
    const struct mcp_message unknown = {0};
    struct span value = {0};
    struct error err = {0};
    if (is_blank(text))
        return (struct mcp_line){0};
    if (!json_check(text, &value, &err))
        return single(refusal(unknown, MCP_PARSE_ERROR, arena_copy(arena, span_of(err.message))),
                      arena);
    if (json_type_of(value) != JSON_ARRAY)
        return single(parse_message(value), arena);

    size_t count = json_count(value);
    if (count == 0 || count > MCP_MAX_BATCH)
        return single(refusal(unknown, MCP_INVALID_REQUEST, "a batch holds 1 to 64 messages"),
                      arena);
    struct mcp_line line = {.messages = arena_alloc(arena, count * sizeof unknown),
                            .is_batch = true};
    for (struct json_members item = {.rest = value}; json_next(&item);)
        line.messages[line.count++] = parse_message(item.value);
    return line;
}

bool mcp_wants_response(const struct mcp_message *message)
{
    return message->kind != MCP_IGNORE && message->kind != MCP_CANCEL;
}

bool mcp_same_id(struct span left, struct span right)
{
    AUTO_ARENA struct arena arena = {0};
    if (!left.data || json_type_of(left) != json_type_of(right))
        return false;
    if (json_type_of(left) == JSON_STRING) {
        left = json_string(left, &arena);
        right = json_string(right, &arena);
    }
    return left.len == right.len && memcmp(left.data, right.data, left.len) == 0;
}

bool mcp_is_handshake_version(const char *version)
{
    for (size_t i = 0; i < ARRAY_LEN(handshake_versions); i++)
        if (strcmp(version, handshake_versions[i]) == 0)
            return true;
    return false;
}

struct span mcp_client_name(const struct mcp_message *request, struct arena *arena)
{
    struct span info = json_get(json_get(request->params, "_meta"), META "clientInfo");
    if (request->kind == MCP_INITIALIZE)
        info = json_get(request->params, "clientInfo");
    return json_string(json_get(info, "name"), arena);
}

static void begin_response(const struct mcp_message *request, const char *member, struct buf *out)
{
    json_open_object(out, NULL);
    json_put_text(out, "jsonrpc", "2.0");
    /* The id in any other message is that of another request. */
    json_put_raw(out, "id", mcp_wants_response(request) ? request->id : (struct span){0});
    json_open_object(out, member);
}

static void put_versions(const char *name, struct buf *out)
{
    json_open_array(out, name);
    json_put_text(out, NULL, MCP_STATELESS_VERSION);
    for (size_t i = 0; i < ARRAY_LEN(handshake_versions); i++)
        json_put_text(out, NULL, handshake_versions[i]);
    json_close_array(out);
}

static void put_server_info(const char *name, struct buf *out)
{
    json_open_object(out, name);
    json_put_text(out, "name", "sandq");
    json_put_text(out, "version", SANDQ_VERSION);
    json_close_object(out);
}

void mcp_write_error(const struct mcp_message *request, enum mcp_code code, const char *reason,
                     struct buf *out)
{
    begin_response(request, "error", out);
    json_put_int(out, "code", code);
    json_put_text(out, "message", reason);
    if (code == MCP_UNSUPPORTED_VERSION) {
        json_open_object(out, "data");
        json_put_raw(out, "requested", request->version);
        put_versions("supported", out);
        json_close_object(out);
    }
    mcp_end_result(out);
}

void mcp_bound_response(const struct mcp_message *request, size_t before, struct buf *out)
{
    bool is_too_large = out->overflowed;
    out->max += 4 * KIB;
    if (!is_too_large)
        return;
    buf_truncate(out, before);
    mcp_write_error(request, MCP_INTERNAL_ERROR,
                    "the response is too large; send fewer calls in a batch", out);
}

void mcp_begin_result(const struct mcp_message *request, const char *handle, struct buf *out)
{
    begin_response(request, "result", out);
    if (!request->version.data)
        return;
    json_put_text(out, "resultType", "complete");
    json_open_object(out, "_meta");
    put_server_info(META "serverInfo", out);
    if (handle)
        json_put_text(out, "sandq/sandbox", handle);
    json_close_object(out);
    if (request->kind == MCP_DISCOVER || request->kind == MCP_LIST_TOOLS) {
        json_put_int(out, "ttlMs", CACHE_MS);
        json_put_text(out, "cacheScope", "private");
    }
}

void mcp_end_result(struct buf *out)
{
    json_close_object(out);
    json_close_object(out);
}

void mcp_write_progress(const struct mcp_message *request, int64_t count, struct span text,
                        struct buf *out)
{
    json_open_object(out, NULL);
    json_put_text(out, "jsonrpc", "2.0");
    json_put_text(out, "method", "notifications/progress");
    json_open_object(out, "params");
    json_put_raw(out, "progressToken", request->progress_token);
    json_put_int(out, "progress", count);
    if (text.len)
        json_put_span(out, "message", text);
    json_close_object(out);
    json_close_object(out);
}

static const char *negotiate(struct span wanted)
{
    for (size_t i = 0; i < ARRAY_LEN(handshake_versions); i++)
        if (is_string(wanted, handshake_versions[i]))
            return handshake_versions[i];
    return handshake_versions[0];
}

void mcp_write_capabilities(const struct mcp_message *request, struct buf *out)
{
    mcp_begin_result(request, NULL, out);
    if (request->kind == MCP_DISCOVER) {
        put_versions("supportedVersions", out);
    } else {
        json_put_text(out, "protocolVersion",
                      negotiate(json_get(request->params, "protocolVersion")));
        put_server_info("serverInfo", out);
    }
    json_put_raw(out, "capabilities", span_of("{\"tools\":{}}"));
    json_put_text(out, "instructions",
                  "Runs code in an isolated sandbox, which keeps its variables and files from one "
                  "call to the next. It cannot see the user's own files.");
    mcp_end_result(out);
}
