/* What a tool asks of its sandbox: a step that does not yet say who sends it, or to which session.
 */
#pragma once

#include "common/buf.h"
#include "config/config.h"
#include "job/job.h"

struct mcp_step {
    enum op op;        /* OP_TURN for any code, though its language may need a plain job. */
    struct buf fields; /* A JSON object. */
    const struct language *language; /* Of a turn. */
    uint32_t timeout_ms;             /* Of a turn; 0 for the settings' own. */
    const char *path;                /* Of a write: the file, as path_in_session gives it. */
    struct span content;             /* Of a write. */
};

/* Replaces the step. Add to the object that this returns, and then call mcp_step_end. */
struct buf *mcp_step_begin(struct mcp_step *step, enum op op, const struct config *config);
MUST_CHECK bool mcp_step_end(struct mcp_step *step, struct error *err);
void mcp_step_free(struct mcp_step *step);
#define AUTO_MCP_STEP __attribute__((cleanup(mcp_step_free)))

/* Adds its fields to an open job, and those of `settings`, a checked object or absent. */
void mcp_step_put(const struct mcp_step *step, struct span settings, struct buf *job);
