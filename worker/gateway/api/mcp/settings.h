/* What gateway.mcp makes of the sandboxes and the tools of /mcp. */
#pragma once

#include "gateway/request.h"
#include "mcp/call.h"

/* It lasts as long as the request, and so has no toolchain_reports, which do not. */
struct mcp_offer mcp_settings_offer(struct request *request, bool takes_handle);
/* Whether that language's code runs as a turn, and not as a plain job. */
bool mcp_settings_run_in_sandbox(const struct config *config, const struct language *language);
/* Each adds to an open job. */
void mcp_settings_put_limits(const struct config *config, struct buf *job);
void mcp_settings_put_open(const struct config *config, struct buf *job);
/* The most sandboxes that the request's tenant may have. */
int64_t mcp_settings_max_sandboxes(const struct request *request);
