/* Turns results and files into content that a model can read. Each function adds items to an open
 * `content` array. Text and images are bounded, since they fill the model's context. */
#pragma once

#include "common/buf.h"
#include "job/result_view.h"

#define MCP_TEXT_BYTES (32 * KIB)
#define MCP_IMAGE_BYTES (3 * MIB)
#define MCP_CONTENT_BYTES (40 * MIB) /* More than any one call adds. */

void mcp_add_text(struct buf *out, struct span text);
void mcp_add_note(struct buf *out, const char *format, ...) PRINTF(2, 3);

/* Of a turn or a job. Its images have up to `image_bytes` in all. */
void mcp_add_result(struct buf *out, const struct result_view *result, size_t image_bytes);
/* Of a process.read. */
void mcp_add_process_output(struct buf *out, const struct result_view *result);
/* Of a session.list. */
void mcp_add_listing(struct buf *out, const struct result_view *result);

/* The image's media type if hosts can show it, by its first bytes; or NULL. */
const char *mcp_image_type(struct span content);
/* `content` is the part of the file that starts at `offset`, and `size` is the whole file's. */
void mcp_add_file(struct buf *out, const char *path, struct span content, uint64_t offset,
                  uint64_t size);
