/* One call of a tool. It does no I/O: while `on_result` is set it waits for its `step`, which the
 * transport sends, and answers with mcp_call_take_result or mcp_call_fail. Then it has its answer.
 */
#pragma once

#include "job/result_view.h"
#include "mcp/message.h"
#include "mcp/step.h"

/* The argument that carries a sandbox's handle, where the protocol has no sessions. */
#define MCP_HANDLE_ARGUMENT "sandbox"

/* What a transport offers. */
struct mcp_offer {
    const struct config *config;
    const struct language *language; /* The default. */
    struct span toolchain_reports;   /* They say which languages to offer. May be absent. */
    const char *about_languages;     /* For run_code's description: what lasts between calls. */
    bool has_network, takes_handle;
};

struct mcp_call;
typedef void mcp_result_handler(struct mcp_call *call, const struct result_view *result);

/* Start with {0}, and mcp_tools_begin_call. */
struct mcp_call {
    struct mcp_step step;
    mcp_result_handler *on_result;
    bool may_wait;      /* One of its steps is a turn or a process.read. */
    size_t image_bytes; /* The most that its answer's images may have in all. */
    bool failed;

    /* The tool's own. */
    const struct mcp_offer *offer;
    struct span arguments;
    struct arena arena;
    struct buf bytes;               /* Of a file to write. */
    char old_hash[SHA256_HEX_SIZE]; /* Of a file to edit, as it was read. */
    size_t tries, replacements;
    struct buf content; /* The answer's array, still open. See mcp/content.h. */
};

void mcp_call_take_result(struct mcp_call *call, const struct result_view *result);
/* Ends the call with text that the model can act on. */
void mcp_call_fail(struct mcp_call *call, const char *format, ...) PRINTF(2, 3);
/* Adds the whole response. `handle` may be NULL. */
void mcp_call_respond(struct mcp_call *call, const struct mcp_message *request, const char *handle,
                      struct buf *out);
void mcp_call_free(struct mcp_call *call);
#define AUTO_MCP_CALL __attribute__((cleanup(mcp_call_free)))

/* The rest is for the tools. */

/* Absent if it was not given. */
struct span mcp_call_text(struct mcp_call *call, const char *name);
/* Leaves `number` as it is if the argument was not given. Returns false if it failed the call. */
MUST_CHECK bool mcp_call_whole_number(struct mcp_call *call, const char *name, uint64_t least,
                                      uint64_t most, uint64_t *number);
/* Add the step's fields to the object that the first returns, and then call the second. */
struct buf *mcp_call_begin_step(struct mcp_call *call, enum op op);
void mcp_call_await(struct mcp_call *call, mcp_result_handler *on_result);
/* Fails the call with the result's message, unless the step was done. */
MUST_CHECK bool mcp_call_check(struct mcp_call *call, const struct result_view *result);
