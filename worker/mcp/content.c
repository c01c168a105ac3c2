#include "mcp/content.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "client/session_notes.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/utf8.h"
#include "job/path.h"

enum { MAX_IMAGES = 8, MAX_LISTED = 30, MAX_ENTRIES = 500, MAX_LINE_BYTES = 1024 };

void mcp_add_text(struct buf *out, struct span text)
{
    json_open_object(out, NULL);
    json_put_text(out, "type", "text");
    json_put_span(out, "text", text);
    json_close_object(out);
}

void mcp_add_note(struct buf *out, const char *format, ...)
{
    char note[2 * MAX_LINE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(note, sizeof note, format, args);
    va_end(args);
    mcp_add_text(out, span_of(note));
}

/* Not by the name: a model's API refuses the whole conversation for one image that is none. */
const char *mcp_image_type(struct span content)
{
    static const struct {
        size_t at;
        const char *mark, *type;
    } formats[] = {
        {0, "\x89PNG\r\n\x1a\n", "image/png"},
        {0, "\xff\xd8\xff", "image/jpeg"},
        {0, "GIF87a", "image/gif"},
        {0, "GIF89a", "image/gif"},
        {8, "WEBPVP8", "image/webp"},
    };
    for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
        size_t len = strlen(formats[i].mark);
        if (content.len > formats[i].at + len &&
            memcmp(content.data + formats[i].at, formats[i].mark, len) == 0)
            return formats[i].type;
    }
    return NULL;
}

static bool add_image(struct buf *out, struct span content)
{
    const char *type = mcp_image_type(content);
    if (!type || content.len > MCP_IMAGE_BYTES)
        return false;
    json_open_object(out, NULL);
    json_put_text(out, "type", "image");
    json_put_text(out, "mimeType", type);
    json_put_base64(out, "data", content);
    json_close_object(out);
    return true;
}

/* `label` may be NULL. */
static void add_part(struct buf *text, const char *label, struct span part, size_t most)
{
    if (!part.len)
        return;
    if (text->len && text->data[text->len - 1] != '\n')
        buf_add_text(text, "\n");
    if (label)
        buf_printf(text, "[%s]%s", label, most > MAX_LINE_BYTES ? "\n" : " ");
    if (part.len <= most) {
        buf_add_span(text, part);
        return;
    }
    buf_add_span(text, utf8_head(part, most / 2));
    buf_add_text(text, "\n[... the middle was cut; print less, or write to a file ...]\n");
    buf_add_span(text, utf8_tail(part, most / 2));
}

static void add_line(struct buf *text, const char *label, const char *format, ...) PRINTF(3, 4);
static void add_line(struct buf *text, const char *label, const char *format, ...)
{
    char line[MAX_LINE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    add_part(text, label, span_of(line), sizeof line);
}

static void describe_failure(struct buf *text, const struct result_view *result,
                             struct arena *arena)
{
    if (is_set(result->error_message))
        add_line(text, result->status_text, "%s", result->error_message);
    else
        add_line(text, result->status_text, "exit code %d", result->exit_code);
    struct json_members it = {.rest = result->findings_json};
    for (size_t count = 0; count < MAX_LISTED && json_next(&it); count++)
        add_line(text, "finding", "%s", finding_view_decode(it.value, arena).message);
}

static void describe_files(struct buf *text, const struct result_view *result, struct arena *arena)
{
    size_t count = 0;
    for (struct json_members it = {.rest = result->files_json}; json_next(&it); count++) {
        if (count >= MAX_LISTED)
            continue;
        struct file_view file = file_view_decode(it.value, arena);
        add_line(text, "file", "%s, %" PRIu64 " bytes%s%s", file.path, file.size,
                 file.blob ? "; the user can fetch it with: sandq blob get " : "", file.blob ?: "");
    }
    if (count > MAX_LISTED)
        add_line(text, "file", "and %zu more", count - MAX_LISTED);
}

static void describe_displays(struct buf *text, const struct result_view *result,
                              struct arena *arena)
{
    AUTO_BUF struct buf markup = {.max = 2 * result->displays_json.len};
    for (struct json_members it = {.rest = result->displays_json}; json_next(&it);)
        add_part(&markup, NULL, display_view_markup(it.value, arena), SIZE_MAX);
    add_part(text, "displayed", buf_span(&markup), MCP_TEXT_BYTES);
}

static void add_images(struct buf *out, const struct result_view *result, size_t bytes_left)
{
    size_t count = 0;
    for (struct json_members it = {.rest = result->files_json};
         count < MAX_IMAGES && json_next(&it);) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf content = {0};
        struct file_view file = file_view_decode(it.value, &arena);
        if (!file_view_read(&file, &content) || !mcp_image_type(buf_span(&content)) ||
            content.len > MCP_IMAGE_BYTES)
            continue;
        count++;
        if (content.len <= bytes_left && add_image(out, buf_span(&content)))
            bytes_left -= content.len;
        else
            mcp_add_note(out, "[note] %s is too large to show here. Save it, and use read_file.",
                         file.path);
    }
}

void mcp_add_result(struct buf *out, const struct result_view *result, size_t image_bytes)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {.max = 8 * MCP_TEXT_BYTES};
    add_part(&text, NULL, result_view_text(result, STREAM_STDOUT, &arena), MCP_TEXT_BYTES);
    add_part(&text, NULL, result->value, MCP_TEXT_BYTES);
    describe_displays(&text, result, &arena);
    add_part(&text, "stderr", result_view_text(result, STREAM_STDERR, &arena), MCP_TEXT_BYTES);
    if (result->status != STATUS_OK)
        describe_failure(&text, result, &arena);
    if (result->status == STATUS_TIMEOUT)
        add_line(&text, "note", "For more time, give `timeout`, or use start_process.");
    if (session_notes_interpreter_restarted(result))
        add_line(&text, "note", "The interpreter restarted: variables are gone, and files stay.");
    if (result->figures_truncated)
        add_line(&text, "note", "Not all figures were drawn: show fewer, or use savefig.");
    describe_files(&text, result, &arena);
    mcp_add_text(out, text.len ? buf_span(&text) : span_of("(no output)"));
    add_images(out, result, image_bytes);
}

void mcp_add_process_output(struct buf *out, const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {.max = 4 * MCP_TEXT_BYTES};
    if (json_get(result->json, "lost_bytes").data)
        add_line(&text, "note", "Older output was dropped before it was read.");
    add_part(&text, NULL, result_view_text(result, STREAM_STDOUT, &arena), MCP_TEXT_BYTES);
    add_part(&text, "stderr", result_view_text(result, STREAM_STDERR, &arena), MCP_TEXT_BYTES);
    if (span_is(json_get(result->json, "running"), "true"))
        add_line(&text, "running", "%s", text.len ? "It may print more." : "No new output.");
    else if (span_is(json_get(result->json, "out_of_memory"), "true"))
        add_line(&text, "ended", "exit code %d, out of memory", result->exit_code);
    else if (result->signal)
        add_line(&text, "ended", "exit code %d, by %s", result->exit_code, result->signal);
    else
        add_line(&text, "ended", "exit code %d", result->exit_code);
    mcp_add_text(out, buf_span(&text));
}

/* Names are escaped, so that each entry is one line. */
static void describe_entry(struct buf *text, const struct file_view *file)
{
    utf8_add_escaped(text, span_of(file->path));
    if (span_is(span_of(file->type), "folder")) {
        buf_add_text(text, "/");
    } else if (file->target) {
        buf_add_text(text, " -> ");
        utf8_add_escaped(text, span_of(file->target));
    } else {
        buf_printf(text, " (%" PRIu64 " bytes)", file->size);
    }
    buf_add_text(text, "\n");
}

void mcp_add_listing(struct buf *out, const struct result_view *result)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {.max = 4 * MCP_TEXT_BYTES};
    struct json_members it = {.rest = result->files_json};
    struct file_view last = {0};
    /* What is in .git would fill the list, so it is shown only in a list that begins there. */
    bool hides = false;
    for (size_t count = 0; count < MAX_ENTRIES && text.len < MCP_TEXT_BYTES && json_next(&it);) {
        last = file_view_decode(it.value, &arena);
        bool is_a_tools = path_is_in_tool_folder(last.path);
        hides |= !is_a_tools;
        if (hides && is_a_tools)
            continue;
        describe_entry(&text, &last);
        count++;
    }
    mcp_add_text(out, text.len ? buf_span(&text) : span_of("(no files)"));
    if (last.path && (json_next(&it) || result->files_truncated))
        mcp_add_note(out, "[note] The list was cut. Go on with after: %s", last.path);
}

void mcp_add_file(struct buf *out, const char *path, struct span content, uint64_t offset,
                  uint64_t size)
{
    if (offset == 0 && content.len == size && add_image(out, content))
        return;
    struct span text = utf8_head(content, MCP_TEXT_BYTES);
    uint64_t end = offset + text.len;
    if (!text.len) {
        mcp_add_note(out, "(nothing to read: %s has %" PRIu64 " bytes)", path, size);
    } else if (memchr(text.data, '\0', text.len) || (offset == 0 && !utf8_is_text(text))) {
        mcp_add_note(out,
                     "%s has %" PRIu64 " bytes, and is neither UTF-8 text nor an image of up to "
                     "%zu MiB. Examine it with run_code.",
                     path, size, MCP_IMAGE_BYTES / MIB);
    } else {
        mcp_add_text(out, text);
        if (end < size)
            mcp_add_note(out,
                         "[note] The file has %" PRIu64 " bytes. Go on with offset %" PRIu64 ".",
                         size, end);
    }
}
