#include "mcp/tools.h"

#include <math.h>
#include <string.h>

#include "client/tool_schema.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/suggest.h"
#include "common/utf8.h"
#include "mcp/content.h"

#define LARGEST_OFFSET 9e15

struct tool_call {
    const struct mcp_tools *tools;
    struct span arguments;
    struct arena arena;
    struct buf *out; /* Inside the `content` array. */
    struct error err;
};

static struct span text_argument(struct tool_call *call, const char *name)
{
    return json_string(json_get(call->arguments, name), &call->arena);
}

static bool read_timeout(struct tool_call *call, uint32_t *timeout_ms)
{
    struct span value = json_get(call->arguments, "timeout");
    double wanted_ms = ceil(json_number(value) * 1000);
    if (json_type_of(value) == JSON_NULL)
        return true;
    if (wanted_ms < 1 || wanted_ms > UINT32_MAX)
        return error_set(&call->err, ERR_INVALID, "timeout: must be a positive number of seconds");
    *timeout_ms = (uint32_t)wanted_ms;
    return true;
}

static bool run_code(struct tool_call *call)
{
    const struct mcp_tools *tools = call->tools;
    const char *language = text_argument(call, "language").data;
    struct span dependencies = json_get(call->arguments, "dependencies");
    AUTO_BUF struct buf fields = {.max = dependencies.len + 64};
    json_open_object(&fields, NULL);
    if (json_count(dependencies))
        json_put_raw(&fields, "dependencies", dependencies);
    json_close_object(&fields);

    struct mcp_turn turn = {
        .language = is_set(language) ? config_find_language(tools->config, language, &call->err)
                                     : tools->options->language,
        .code = text_argument(call, "code"),
        .fields = buf_span(&fields),
    };
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    if (!turn.language || !read_timeout(call, &turn.timeout_ms) ||
        !mcp_sessions_run(tools->sessions, &turn, &result, &call->err))
        return false;
    call->err.code = ERR_NONE;
    mcp_add_result(call->out, &result.view);
    return result.view.status == STATUS_OK;
}

static bool write_file(struct tool_call *call)
{
    const char *path = text_argument(call, "path").data;
    struct span content = text_argument(call, "content");
    struct span encoded = text_argument(call, "content_base64");
    AUTO_BUF struct buf decoded = {.max = call->arguments.len};
    if (!content.data && !encoded.data)
        return error_set(&call->err, ERR_INVALID, "give content or content_base64");
    if (content.len && encoded.len)
        return error_set(&call->err, ERR_INVALID, "give content or content_base64, not both");
    if (!base64_decode(&decoded, encoded.len ? encoded : span_of("")))
        return error_set(&call->err, ERR_INVALID, "content_base64: is not base64");
    if (!content.len)
        content = buf_span(&decoded);
    if (!mcp_sessions_write(call->tools->sessions, path, content, &call->err))
        return false;
    mcp_add_note(call->out, "Wrote %zu bytes to %s.", content.len, path);
    return true;
}

static bool read_file(struct tool_call *call)
{
    struct mcp_sessions *sessions = call->tools->sessions;
    double offset = json_number(json_get(call->arguments, "offset"));
    if (offset < 0 || offset > LARGEST_OFFSET || offset != floor(offset))
        return error_set(&call->err, ERR_INVALID, "offset: must be a whole number, 0 or more");
    /* One byte more shows whether the cut would split a character. */
    struct file_piece piece = {
        .path = text_argument(call, "path").data,
        .offset = (uint64_t)offset,
        .length = MCP_TEXT_BYTES + 1,
    };
    AUTO_BUF struct buf content = {0};
    uint64_t size = 0;
    bool ok = mcp_sessions_read(sessions, &piece, &content, &size, &call->err);
    if (ok && piece.offset == 0 && content.len < size && size <= MCP_IMAGE_BYTES &&
        mcp_image_type(buf_span(&content))) {
        piece.length = MIN(size, session_client_piece_bytes(call->tools->config));
        ok = mcp_sessions_read(sessions, &piece, &content, &size, &call->err);
    }
    if (ok)
        mcp_add_file(call->out, piece.path, buf_span(&content), piece.offset, size);
    return ok;
}

struct tool_parameter {
    const char *name;
    enum json_type type; /* An array holds strings. */
    enum { OPTIONAL, REQUIRED } presence;
    const char *description;
};

#define ABOUT_PATH "Relative to /sandbox, the working folder; or in /tmp or ~/."

/* Each list ends with a parameter that has no name. */
static const struct tool_parameter run_code_parameters[] = {
    {"code", JSON_STRING, REQUIRED, "The code to run."},
    {"language", JSON_STRING, OPTIONAL, "The code's language; bash runs shell commands."},
    {"timeout", JSON_NUMBER, OPTIONAL, "Seconds after which the code is interrupted."},
    {"dependencies", JSON_ARRAY, OPTIONAL, "Packages to install first, such as \"sympy==1.13\"."},
    {0},
};

static const struct tool_parameter write_file_parameters[] = {
    {"path", JSON_STRING, REQUIRED, ABOUT_PATH},
    {"content", JSON_STRING, OPTIONAL, "The file's text."},
    {"content_base64", JSON_STRING, OPTIONAL, "In place of content, for a binary file."},
    {0},
};

static const struct tool_parameter read_file_parameters[] = {
    {"path", JSON_STRING, REQUIRED, ABOUT_PATH},
    {"offset", JSON_NUMBER, OPTIONAL, "The byte to start at."},
    {0},
};

static const struct tool {
    const char *name;
    /* On failure it has either filled `err` or added content. */
    bool (*run)(struct tool_call *call);
    bool read_only;
    const char *description;
    const struct tool_parameter *parameters;
} all_tools[] = {
    {
        .name = "run_code",
        .run = run_code,
        .description =
            "Runs code in a sandbox, as a notebook runs a cell, and returns what it printed, its "
            "last expression's value, any error, and its matplotlib figures and other images. "
            "Python has IPython's magics and ! commands. "
            "Files stay between calls, and so do the variables of Python, JavaScript, TypeScript "
            "and Bash. Common packages are installed when they are imported, or by pip and npm; "
            "name others in `dependencies`.",
        .parameters = run_code_parameters,
    },
    {
        .name = "write_file",
        .run = write_file,
        .description = "Creates or replaces a file in the sandbox, with any folders that it needs.",
        .parameters = write_file_parameters,
    },
    {
        .name = "read_file",
        .run = read_file,
        .read_only = true,
        .description =
            "Reads a text file or an image from the sandbox. A long text comes in parts.",
        .parameters = read_file_parameters,
    },
};

static void put_parameter(const struct mcp_tools *tools, const struct tool_parameter *parameter,
                          struct buf *out)
{
    static const char *const types[] = {
        [JSON_NUMBER] = "number", [JSON_STRING] = "string", [JSON_ARRAY] = "array"};
    json_open_object(out, parameter->name);
    json_put_text(out, "type", types[parameter->type]);
    json_put_text(out, "description", parameter->description);
    if (parameter->type == JSON_ARRAY)
        json_put_raw(out, "items", span_of("{\"type\":\"string\"}"));
    if (strcmp(parameter->name, "language") == 0)
        tool_schema_put_languages(tools->config, tools->options->toolchain_reports,
                                  tools->options->language->name, out);
    json_close_object(out);
}

static void put_tool(const struct mcp_tools *tools, const struct tool *tool, struct buf *out)
{
    json_open_object(out, NULL);
    json_put_text(out, "name", tool->name);
    json_put_text(out, "description", tool->description);
    json_open_object(out, "inputSchema");
    json_put_text(out, "type", "object");
    json_open_object(out, "properties");
    for (const struct tool_parameter *it = tool->parameters; it->name; it++)
        put_parameter(tools, it, out);
    json_close_object(out);
    json_open_array(out, "required");
    for (const struct tool_parameter *it = tool->parameters; it->name; it++)
        if (it->presence == REQUIRED)
            json_put_text(out, NULL, it->name);
    json_close_array(out);
    json_put_bool(out, "additionalProperties", false);
    json_close_object(out);
    json_open_object(out, "annotations");
    json_put_bool(out, "readOnlyHint", tool->read_only);
    json_put_bool(out, "openWorldHint", json_get(tools->options->job_settings, "network").data);
    json_close_object(out);
    json_close_object(out);
}

void mcp_list_tools(const struct mcp_tools *tools, const struct mcp_message *request,
                    struct buf *out)
{
    mcp_begin_result(request, out);
    json_open_array(out, "tools");
    for (size_t i = 0; i < ARRAY_LEN(all_tools); i++)
        put_tool(tools, &all_tools[i], out);
    json_close_array(out);
    mcp_end_result(out);
}

static bool check_names(const struct tool *tool, struct tool_call *call)
{
    for (struct json_members given = {.rest = call->arguments}; json_next(&given);) {
        struct suggestion suggestion = {.given = json_string(given.key, &call->arena).data};
        for (const struct tool_parameter *it = tool->parameters; it->name; it++)
            suggestion_offer(&suggestion, it->name);
        if (!span_is(span_of(suggestion.name), suggestion.given))
            return error_set(&call->err, ERR_INVALID,
                             "unknown argument \"%.64s\"; did you mean %s?", suggestion.given,
                             suggestion.name);
    }
    return true;
}

static bool check_values(const struct tool *tool, struct tool_call *call)
{
    for (const struct tool_parameter *it = tool->parameters; it->name; it++) {
        enum json_type type = json_type_of(json_get(call->arguments, it->name));
        if (type == JSON_NULL && it->presence == REQUIRED)
            return error_set(&call->err, ERR_INVALID, "%s: is required", it->name);
        if (type != JSON_NULL && type != it->type)
            return error_set(&call->err, ERR_INVALID, "%s: must be %s, not %s", it->name,
                             json_type_name(it->type), json_type_name(type));
        if (type == JSON_STRING && it->presence == REQUIRED &&
            !utf8_is_text(text_argument(call, it->name)))
            return error_set(&call->err, ERR_INVALID, "%s: must not hold a NUL", it->name);
    }
    return true;
}

static void add_loss_note(const struct mcp_notices *notices, struct buf *out)
{
    char files[256] = "So are its files.";
    if (notices->restoring_failed)
        text_format(files, sizeof files, "Any of its files may be missing or cut short.");
    else if (notices->restored)
        text_format(files, sizeof files,
                    "Files put back, as the last finished call left them: %zu. Any other file, "
                    "link or empty folder is gone.",
                    notices->restored);
    mcp_add_note(out,
                 "[note] The earlier session had ended, so this is a new one. Its variables and "
                 "packages are gone. %s",
                 files);
}

/* Wrong arguments are the tool's errors, not the protocol's, so that the model can mend them. */
static void run_tool(const struct tool *tool, struct tool_call *call)
{
    json_open_array(call->out, "content");
    bool ok = check_names(tool, call) && check_values(tool, call) && tool->run(call);
    if (!ok && call->err.code != ERR_NONE)
        mcp_add_note(call->out, "%s", call->err.message);
    struct mcp_notices notices = mcp_sessions_notices(call->tools->sessions);
    if (notices.uncarried)
        mcp_add_note(call->out, "[note] Some files were too large or too many to be copied between "
                                "languages, or could not be for another reason. Use them in the "
                                "language that last changed them.");
    if (*notices.of_checkpoints)
        mcp_add_note(call->out, "[note] %s", notices.of_checkpoints);
    if (notices.lost)
        add_loss_note(&notices, call->out);
    json_close_array(call->out);
    json_put_bool(call->out, "isError", !ok);
}

bool mcp_call_tool(const struct mcp_tools *tools, const struct mcp_message *request,
                   struct buf *out)
{
    struct tool_call call = {
        .tools = tools, .arguments = json_get(request->params, "arguments"), .out = out};
    struct span name = json_string(json_get(request->params, "name"), &call.arena);
    enum json_type type = json_type_of(call.arguments);
    const struct tool *tool = NULL;
    for (size_t i = 0; i < ARRAY_LEN(all_tools); i++)
        if (span_is(name, all_tools[i].name))
            tool = &all_tools[i];

    bool has_arguments = type == JSON_OBJECT || type == JSON_NULL;
    if (!tool) {
        mcp_write_error(request, MCP_INVALID_PARAMS,
                        "no such tool; there are run_code, write_file and read_file", out);
    } else if (!has_arguments) {
        mcp_write_error(request, MCP_INVALID_PARAMS, "arguments must be an object", out);
    } else {
        mcp_begin_result(request, out);
        run_tool(tool, &call);
        mcp_end_result(out);
    }
    arena_free(&call.arena);
    return tool && has_arguments;
}
