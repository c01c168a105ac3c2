#include "mcp/file_tools.h"

#include <inttypes.h>
#include <string.h>

#include "client/session_client.h"
#include "common/json.h"
#include "common/json_write.h"
#include "job/path.h"
#include "mcp/content.h"
#include "mcp/text_edit.h"

enum { DEFAULT_DEPTH = 2, MAX_DEPTH = 100, MAX_EDIT_TRIES = 32 };

static const char *path_of(struct mcp_call *call)
{
    return mcp_call_text(call, "path").data;
}

static void write_content(struct mcp_call *call, struct span content, mcp_result_handler *on_result)
{
    struct error err = {0};
    const char *resolved = path_in_session(path_of(call), &call->arena, &err);
    if (!resolved) {
        mcp_call_fail(call, "%s", err.message);
        return;
    }
    struct buf *fields = mcp_call_begin_step(call, OP_WRITE);
    json_open_array(fields, "files");
    json_open_object(fields, NULL);
    json_put_text(fields, "path", path_of(call));
    json_put_base64(fields, "content_base64", content);
    json_close_object(fields);
    json_close_array(fields);
    if (*call->old_hash)
        json_put_text(fields, "if_sha256", call->old_hash);
    call->step.path = resolved;
    call->step.content = content;
    mcp_call_await(call, on_result);
}

static void on_written(struct mcp_call *call, const struct result_view *result)
{
    if (mcp_call_check(call, result))
        mcp_add_note(&call->content, "Wrote %zu bytes to %s.", call->step.content.len,
                     path_of(call));
}

void mcp_write_file(struct mcp_call *call)
{
    struct span content = mcp_call_text(call, "content");
    struct span encoded = mcp_call_text(call, "content_base64");
    call->bytes.max = encoded.len;
    if (!content.data && !encoded.data)
        mcp_call_fail(call, "give content or content_base64");
    else if (content.len && encoded.len)
        mcp_call_fail(call, "give content or content_base64, not both");
    else if (encoded.len && !base64_decode(&call->bytes, encoded))
        mcp_call_fail(call, "content_base64: is not base64");
    else
        write_content(call, content.len ? content : buf_span(&call->bytes), on_written);
}

static void read_piece(struct mcp_call *call, uint64_t offset, size_t length,
                       mcp_result_handler *on_result)
{
    struct buf *fields = mcp_call_begin_step(call, OP_READ);
    json_open_array(fields, "paths");
    json_put_text(fields, NULL, path_of(call));
    json_close_array(fields);
    json_put_int(fields, "offset", (int64_t)offset);
    json_put_int(fields, "length", (int64_t)length);
    mcp_call_await(call, on_result);
}

/* `size` is the whole file's. Returns false if it failed the call. */
static bool take_piece(struct mcp_call *call, const struct result_view *result, struct buf *piece,
                       uint64_t *size)
{
    if (!mcp_call_check(call, result))
        return false;
    struct json_members files = {.rest = result->files_json};
    struct file_view file = {0};
    if (json_next(&files))
        file = file_view_decode(files.value, &call->arena);
    *size = file.size;
    if (file_view_read(&file, piece))
        return true;
    mcp_call_fail(call,
                  "%s did not fit in a result; give queue.max_message_mb the value that the "
                  "workers have",
                  path_of(call));
    return false;
}

static void on_read(struct mcp_call *call, const struct result_view *result)
{
    AUTO_BUF struct buf piece = {0};
    uint64_t size = 0;
    uint64_t offset = (uint64_t)json_number(json_get(call->arguments, "offset"));
    if (!take_piece(call, result, &piece, &size))
        return;
    bool is_cut_image = offset == 0 && piece.len < size && size <= MCP_IMAGE_BYTES &&
                        mcp_image_type(buf_span(&piece));
    if (is_cut_image && call->tries++ == 0)
        read_piece(call, 0, MIN(size, session_client_piece_bytes(call->offer->config)), on_read);
    else
        mcp_add_file(&call->content, path_of(call), buf_span(&piece), offset, size);
}

void mcp_read_file(struct mcp_call *call)
{
    uint64_t offset = 0;
    /* One byte more shows whether the cut would split a character. */
    if (mcp_call_whole_number(call, "offset", 0, MAX_FILE_OFFSET, &offset))
        read_piece(call, offset, MCP_TEXT_BYTES + 1, on_read);
}

/* A model sends several edits of one file at once, and over HTTP they run at once. */
static void on_edit_written(struct mcp_call *call, const struct result_view *result)
{
    if (span_is(span_of(result->error_reason), "changed") && ++call->tries < MAX_EDIT_TRIES)
        mcp_edit_file(call);
    else if (mcp_call_check(call, result))
        mcp_add_note(&call->content, "Made %zu replacement%s in %s.", call->replacements,
                     call->replacements == 1 ? "" : "s", path_of(call));
}

static void on_read_to_edit(struct mcp_call *call, const struct result_view *result)
{
    AUTO_BUF struct buf old = {0};
    uint64_t size = 0;
    if (!take_piece(call, result, &old, &size))
        return;
    struct text_edit edit = {
        .old_text = mcp_call_text(call, "old_text"),
        .new_text = mcp_call_text(call, "new_text"),
        .replaces_all = span_is(json_get(call->arguments, "replace_all"), "true"),
    };
    size_t most = session_client_piece_bytes(call->offer->config);
    struct error err = {0};
    char hash[SHA256_HEX_SIZE];
    sha256_hex(buf_span(&old), hash);
    bool was_refused = strcmp(hash, call->old_hash) == 0;
    memcpy(call->old_hash, hash, sizeof hash);
    buf_free(&call->bytes);
    call->bytes.max = 2 * most;
    if (size > most)
        mcp_call_fail(call,
                      "%s has %" PRIu64 " bytes, and this tool edits up to %zu. Change it with "
                      "run_code.",
                      path_of(call), size, most);
    else if (was_refused)
        mcp_call_fail(call, "%s holds a secret, or keeps changing. Change it with run_code.",
                      path_of(call));
    else if (!text_edit_apply(edit, buf_span(&old), &call->bytes, &call->replacements, &err))
        mcp_call_fail(call, "%s is unchanged: %s", path_of(call), err.message);
    else
        write_content(call, buf_span(&call->bytes), on_edit_written);
}

void mcp_edit_file(struct mcp_call *call)
{
    read_piece(call, 0, session_client_piece_bytes(call->offer->config), on_read_to_edit);
}

static void on_listed(struct mcp_call *call, const struct result_view *result)
{
    if (mcp_call_check(call, result))
        mcp_add_listing(&call->content, result);
}

void mcp_list_files(struct mcp_call *call)
{
    uint64_t depth = DEFAULT_DEPTH;
    if (!mcp_call_whole_number(call, "depth", 1, MAX_DEPTH, &depth))
        return;
    const char *after = mcp_call_text(call, "after").data;
    struct buf *fields = mcp_call_begin_step(call, OP_LIST);
    if (is_set(path_of(call)))
        json_put_text(fields, "path", path_of(call));
    if (is_set(after))
        json_put_text(fields, "after", after);
    json_put_int(fields, "depth", (int64_t)depth);
    mcp_call_await(call, on_listed);
}
