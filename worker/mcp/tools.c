#include "mcp/tools.h"

#include <string.h>

#include "client/tool_schema.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/suggest.h"
#include "common/utf8.h"
#include "mcp/content.h"
#include "mcp/file_tools.h"
#include "mcp/run_tools.h"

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

static const struct tool_parameter edit_file_parameters[] = {
    {"path", JSON_STRING, REQUIRED, ABOUT_PATH},
    {"old_text", JSON_STRING, REQUIRED, "The text to replace, exactly as the file has it."},
    {"new_text", JSON_STRING, REQUIRED, "What takes its place."},
    {"replace_all", JSON_BOOL, OPTIONAL, "Replace every match. Otherwise there must be just one."},
    {0},
};

static const struct tool_parameter list_files_parameters[] = {
    {"path", JSON_STRING, OPTIONAL, "The folder; by default /sandbox. " ABOUT_PATH},
    {"depth", JSON_NUMBER, OPTIONAL, "How many levels of folders to list; by default 2."},
    {"after", JSON_STRING, OPTIONAL, "To go on with a list that was cut: its last path."},
    {0},
};

static const struct tool_parameter start_process_parameters[] = {
    {"command", JSON_STRING, REQUIRED, "The command, for Bash."},
    {"process", JSON_STRING, OPTIONAL, "A name for it; by default a new one."},
    {"cwd", JSON_STRING, OPTIONAL, "The folder to run it in; by default /sandbox."},
    {0},
};

static const struct tool_parameter read_process_parameters[] = {
    {"process", JSON_STRING, REQUIRED, "The name that start_process gave."},
    {"wait", JSON_NUMBER, OPTIONAL, "Seconds to wait if there is no output yet; by default 5."},
    {"stdin", JSON_STRING, OPTIONAL, "Text to write to it first. End a line with a newline."},
    {"eof", JSON_BOOL, OPTIONAL, "Close its standard input first."},
    {"signal", JSON_STRING, OPTIONAL, "A signal to send first: TERM or KILL stops it."},
    {0},
};

static const struct tool_parameter handle_parameter = {
    MCP_HANDLE_ARGUMENT, JSON_STRING, OPTIONAL,
    "The handle that an earlier result gave, to go on with that sandbox's files, variables and "
    "processes. Always pass it once you have one, and never make one up. Without it, the call gets "
    "a new, empty sandbox."};

static const struct tool {
    const char *name;
    void (*begin)(struct mcp_call *call);
    bool read_only;
    const char *description;
    const struct tool_parameter *parameters;
} all_tools[] = {
    {
        .name = "run_code",
        .begin = mcp_run_code,
        .description =
            "Runs code in a sandbox, as a notebook runs a cell, and returns what it printed, its "
            "last expression's value, any error, and its matplotlib figures and other images. "
            "Python has IPython's magics and ! commands. Common packages are installed when they "
            "are imported, or by pip and npm; name others in `dependencies`.",
        .parameters = run_code_parameters,
    },
    {
        .name = "write_file",
        .begin = mcp_write_file,
        .description = "Creates or replaces a file in the sandbox, with any folders that it needs.",
        .parameters = write_file_parameters,
    },
    {
        .name = "read_file",
        .begin = mcp_read_file,
        .read_only = true,
        .description =
            "Reads a text file or an image from the sandbox. A long text comes in parts.",
        .parameters = read_file_parameters,
    },
    {
        .name = "edit_file",
        .begin = mcp_edit_file,
        .description = "Replaces exact text in a file of the sandbox, and keeps the rest as it is.",
        .parameters = edit_file_parameters,
    },
    {
        .name = "list_files",
        .begin = mcp_list_files,
        .read_only = true,
        .description = "Lists the files and folders in a folder of the sandbox, with their sizes.",
        .parameters = list_files_parameters,
    },
    {
        .name = "start_process",
        .begin = mcp_start_process,
        .description = "Starts a command in the background of the sandbox, such as a server or a "
                       "long build, and returns at once. It has no time limit. For a short "
                       "command, use run_code with bash.",
        .parameters = start_process_parameters,
    },
    {
        .name = "read_process",
        .begin = mcp_read_process,
        .description = "Returns what a process has printed since the last read, and whether it "
                       "still runs. It can first write to the process, or stop it.",
        .parameters = read_process_parameters,
    },
};

/* Ends with one that has no name. */
static const struct tool_parameter *
parameters_of(const struct tool *tool, const struct mcp_offer *offer, struct arena *arena)
{
    size_t count = 0;
    while (tool->parameters[count].name)
        count++;
    struct tool_parameter *all = arena_alloc(arena, (count + 2) * sizeof *all);
    memcpy(all, tool->parameters, count * sizeof *all);
    if (offer->takes_handle)
        all[count] = handle_parameter;
    return all;
}

static void put_parameter(const struct mcp_offer *offer, const struct tool_parameter *parameter,
                          struct buf *out)
{
    static const char *const types[] = {
        [JSON_BOOL] = "boolean",
        [JSON_NUMBER] = "number",
        [JSON_STRING] = "string",
        [JSON_ARRAY] = "array",
    };
    json_open_object(out, parameter->name);
    json_put_text(out, "type", types[parameter->type]);
    json_put_text(out, "description", parameter->description);
    if (parameter->type == JSON_ARRAY)
        json_put_raw(out, "items", span_of("{\"type\":\"string\"}"));
    if (strcmp(parameter->name, "language") == 0)
        tool_schema_put_languages(offer->config, offer->toolchain_reports, offer->language->name,
                                  out);
    json_close_object(out);
}

static void put_tool(const struct mcp_offer *offer, const struct tool *tool, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    const struct tool_parameter *parameters = parameters_of(tool, offer, &arena);
    const char *description = tool->description;
    if (tool->begin == mcp_run_code)
        description = arena_printf(&arena, "%s %s", description, offer->about_languages);
    json_open_object(out, NULL);
    json_put_text(out, "name", tool->name);
    json_put_text(out, "description", description);
    json_open_object(out, "inputSchema");
    json_put_text(out, "type", "object");
    json_open_object(out, "properties");
    for (const struct tool_parameter *it = parameters; it->name; it++)
        put_parameter(offer, it, out);
    json_close_object(out);
    json_open_array(out, "required");
    for (const struct tool_parameter *it = parameters; it->name; it++)
        if (it->presence == REQUIRED)
            json_put_text(out, NULL, it->name);
    json_close_array(out);
    json_put_bool(out, "additionalProperties", false);
    json_close_object(out);
    json_open_object(out, "annotations");
    json_put_bool(out, "readOnlyHint", tool->read_only);
    json_put_bool(out, "openWorldHint", offer->has_network);
    json_close_object(out);
    json_close_object(out);
}

static void list_tools(const struct mcp_offer *offer, const struct mcp_message *request,
                       struct buf *out)
{
    mcp_begin_result(request, NULL, out);
    json_open_array(out, "tools");
    for (size_t i = 0; i < ARRAY_LEN(all_tools); i++)
        put_tool(offer, &all_tools[i], out);
    json_close_array(out);
    mcp_end_result(out);
}

void mcp_tools_respond(const struct mcp_offer *offer, const struct mcp_message *message,
                       struct buf *out)
{
    switch (message->kind) {
    case MCP_IGNORE:
    case MCP_CANCEL:
    case MCP_CALL_TOOL:
        break;
    case MCP_REFUSE:
        mcp_write_error(message, message->code, message->reason, out);
        break;
    case MCP_INITIALIZE:
    case MCP_DISCOVER:
        mcp_write_capabilities(message, out);
        break;
    case MCP_PING:
        mcp_begin_result(message, NULL, out);
        mcp_end_result(out);
        break;
    case MCP_LIST_TOOLS:
        list_tools(offer, message, out);
        break;
    }
}

static bool check_names(const struct tool_parameter *parameters, struct mcp_call *call,
                        struct error *err)
{
    for (struct json_members given = {.rest = call->arguments}; json_next(&given);) {
        struct suggestion suggestion = {.given = json_string(given.key, &call->arena).data};
        for (const struct tool_parameter *it = parameters; it->name; it++)
            suggestion_offer(&suggestion, it->name);
        if (!span_is(span_of(suggestion.name), suggestion.given))
            return error_set(err, ERR_INVALID, "unknown argument \"%.64s\"; did you mean %s?",
                             suggestion.given, suggestion.name);
    }
    return true;
}

/* Any other text would end at its first NUL. */
static bool may_hold_nul(const struct tool_parameter *parameter)
{
    return strcmp(parameter->name, "content") == 0 || strcmp(parameter->name, "stdin") == 0;
}

static bool check_values(const struct tool_parameter *parameters, struct mcp_call *call,
                         struct error *err)
{
    for (const struct tool_parameter *it = parameters; it->name; it++) {
        AUTO_ARENA struct arena arena = {0};
        struct span value = json_get(call->arguments, it->name);
        enum json_type type = json_type_of(value);
        if (type == JSON_NULL && it->presence == REQUIRED)
            return error_set(err, ERR_INVALID, "%s: is required", it->name);
        if (type != JSON_NULL && type != it->type)
            return error_set(err, ERR_INVALID, "%s: must be %s, not %s", it->name,
                             json_type_name(it->type), json_type_name(type));
        if (type == JSON_STRING && !may_hold_nul(it) && !utf8_is_text(json_string(value, &arena)))
            return error_set(err, ERR_INVALID, "%s: must not hold a NUL", it->name);
    }
    return true;
}

static const struct tool *find_tool(const struct mcp_message *request, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct span name = json_string(json_get(request->params, "name"), &arena);
    error_format(err, ERR_NOT_FOUND, "no such tool; there are");
    for (size_t i = 0; i < ARRAY_LEN(all_tools); i++) {
        if (span_is(name, all_tools[i].name))
            return &all_tools[i];
        error_suffix(err, "%s %s", i ? "," : "", all_tools[i].name);
    }
    return NULL;
}

bool mcp_tools_begin_call(struct mcp_call *call, const struct mcp_offer *offer,
                          const struct mcp_message *request, struct buf *out)
{
    struct error err = {0};
    const struct tool *tool = find_tool(request, &err);
    struct span arguments = json_get_non_null(request->params, "arguments");
    if (!tool || (arguments.data && json_type_of(arguments) != JSON_OBJECT)) {
        mcp_write_error(request, MCP_INVALID_PARAMS,
                        tool ? "arguments must be an object" : err.message, out);
        return false;
    }
    *call = (struct mcp_call){
        .offer = offer,
        .arguments = arguments,
        .image_bytes = SIZE_MAX,
        .content.max = MCP_CONTENT_BYTES,
    };
    json_open_array(&call->content, NULL);
    /* Wrong arguments are the tool's errors, not the protocol's, so that the model can mend them.
     */
    const struct tool_parameter *parameters = parameters_of(tool, offer, &call->arena);
    if (check_names(parameters, call, &err) && check_values(parameters, call, &err))
        tool->begin(call);
    else
        mcp_call_fail(call, "%s", err.message);
    return true;
}
