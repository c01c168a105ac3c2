#include "mcp/folder_copy.h"

#include <string.h>

#include "client/session_client.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "job/path.h"

enum { DEPTH = 1000 };

static void put_next_paths(struct folder_copy *copy, struct buf *fields)
{
    uint64_t bytes = 0;
    json_open_array(fields, "paths");
    for (size_t count = 0; count < MAX_READ_PATHS && copy->next < copy->count; count++) {
        const struct file_view *file = &copy->wanted[copy->next];
        bytes += file->size;
        if (count && bytes > session_client_piece_bytes(copy->config))
            break;
        json_put_text(fields, NULL, path_as_literal(file->path, &copy->arena));
        copy->next++;
    }
    json_close_array(fields);
}

bool folder_copy_next(struct folder_copy *copy, struct mcp_step *step)
{
    if (!copy->is_listed)
        json_put_int(mcp_step_begin(step, OP_LIST, copy->config), "depth", DEPTH);
    else if (copy->next < copy->count)
        put_next_paths(copy, mcp_step_begin(step, OP_READ, copy->config));
    else
        return false;
    struct error ignored = {0};
    bool fits = mcp_step_end(step, &ignored);
    copy->left_out |= !fits;
    return fits;
}

static void choose_files(struct folder_copy *copy, struct span listing)
{
    copy->wanted = arena_alloc(&copy->arena, json_count(listing) * sizeof *copy->wanted);
    for (struct json_members it = {.rest = listing}; json_next(&it);) {
        struct file_view file = file_view_decode(it.value, &copy->arena);
        if (!span_is(span_of(file.type), "file") || path_is_in_tool_folder(file.path))
            continue;
        /* A name that is not UTF-8 has been altered, and would fail the read of its neighbours. */
        if (file.size > copy->bytes_left || strstr(file.path, UTF8_REPLACEMENT)) {
            copy->left_out = true;
            continue;
        }
        copy->bytes_left -= file.size;
        copy->wanted[copy->count++] = (struct file_view){.path = file.path, .size = file.size};
    }
}

void folder_copy_take(struct folder_copy *copy, const struct result_view *result)
{
    if (result->status != STATUS_OK || result->files_truncated)
        copy->left_out = true;
    if (!copy->is_listed)
        choose_files(copy, result->files_json);
    else if (!carried_files_put_result(copy->files, result, NULL))
        copy->left_out = true;
    copy->is_listed = true;
}

void folder_copy_free(struct folder_copy *copy)
{
    arena_free(&copy->arena);
}
