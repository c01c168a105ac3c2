/* The database's work for /mcp. Each function answers the request, or calls `then`. */
#pragma once

#include "gateway/api/mcp/exchange.h"

typedef void mcp_next_stage(struct mcp_exchange *exchange);

void mcp_begin_session(struct mcp_exchange *exchange, mcp_next_stage *then);
/* Fills in the exchange's session. If the exchange has a job_id, it notes that. If the message is a
 * cancellation, it cancels. */
void mcp_find_session(struct mcp_exchange *exchange, mcp_next_stage *then);
/* For an exchange whose job was cancelled. Sets is_cancelled_by_client. */
void mcp_find_who_cancelled(struct mcp_exchange *exchange, mcp_next_stage *then);
/* Cancels the session's calls too, and leaves its sandbox to be closed. */
void mcp_end_session(struct mcp_exchange *exchange, mcp_next_stage *then);
/* Sets had_sandbox. */
void mcp_find_if_sandbox_existed(struct mcp_exchange *exchange, mcp_next_stage *then);
/* If there is no room, it closes a sandbox that was used only once and has long been idle. */
void mcp_make_room_for_sandbox(struct mcp_exchange *exchange, mcp_next_stage *then);
/* For one that has just been opened. It is closed again if its session has ended meanwhile. */
void mcp_note_sandbox(struct mcp_exchange *exchange, mcp_next_stage *then);
