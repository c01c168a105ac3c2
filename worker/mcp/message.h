/* Parses and encodes the Model Context Protocol's JSON-RPC messages. Nothing here does I/O. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"

#define MCP_STATELESS_VERSION "2026-07-28" /* The revision with no handshake and no sessions. */

#define MCP_PROGRESS_BYTES (512 * KIB) /* Room for a notification with one piece of output. */

enum { MCP_MAX_BATCH = 64 };

enum mcp_kind {
    MCP_IGNORE, /* A response, or a notification that asks for nothing. */
    MCP_REFUSE,
    MCP_CANCEL,
    MCP_INITIALIZE,
    MCP_DISCOVER,
    MCP_PING,
    MCP_LIST_TOOLS,
    MCP_CALL_TOOL,
};

enum mcp_code {
    MCP_PARSE_ERROR = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_METHOD_NOT_FOUND = -32601,
    MCP_INVALID_PARAMS = -32602,
    MCP_INTERNAL_ERROR = -32603,
    MCP_HEADER_MISMATCH = -32020,
    MCP_UNSUPPORTED_VERSION = -32022,
};

/* The spans are checked JSON, or absent. */
struct mcp_message {
    enum mcp_kind kind;
    struct span id; /* For MCP_CANCEL, that of the request to cancel. */
    struct span method, params;
    struct span progress_token; /* Only if it is a number or a short string. */
    /* What a request of the revision without a handshake names in its _meta. */
    struct span version;
    enum mcp_code code; /* With `reason`, for MCP_REFUSE. */
    const char *reason;
};

struct mcp_line {
    struct mcp_message *messages;
    size_t count; /* 0 for a blank line. */
    bool is_batch;
};

/* Takes any bytes. The result points into `text` and the arena. */
struct mcp_line mcp_parse(struct span text, struct arena *arena);
bool mcp_wants_response(const struct mcp_message *message);
bool mcp_same_id(struct span left, struct span right);
bool mcp_is_handshake_version(const char *version);
/* What the client calls itself in this request, or an absent span. */
struct span mcp_client_name(const struct mcp_message *request, struct arena *arena);

/* Each adds a whole response. */
void mcp_write_error(const struct mcp_message *request, enum mcp_code code, const char *reason,
                     struct buf *out);
/* Call it after each response of a batch, which began at that length. It puts an error in place of
 * one that did not fit, and keeps room for the next such error and the closing bracket. */
void mcp_bound_response(const struct mcp_message *request, size_t before, struct buf *out);
/* For MCP_INITIALIZE and MCP_DISCOVER. */
void mcp_write_capabilities(const struct mcp_message *request, struct buf *out);

/* Between these two, add the result's own members. `handle`, a sandbox's, may be NULL. */
void mcp_begin_result(const struct mcp_message *request, const char *handle, struct buf *out);
void mcp_end_result(struct buf *out);

/* Adds a whole notification. `count` must rise with each. Without `text`, it is a sign of life. */
void mcp_write_progress(const struct mcp_message *request, int64_t count, struct span text,
                        struct buf *out);
