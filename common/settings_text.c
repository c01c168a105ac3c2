#include "common/settings_text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_line_comment(const char *at)
{
    return *at == '#' || starts_with(at, "//");
}

/* The length of the string, comment or word at `at`, or 1. An unclosed comment gives 0. */
static size_t token_length(const char *at)
{
    const char *end = at + 1;
    if (is_line_comment(at))
        return strcspn(at, "\n");
    if (starts_with(at, "/*")) {
        end = strstr(at + 2, "*/");
        return end ? (size_t)(end + 2 - at) : 0;
    }
    if (*at == '"') {
        while (*end && *end != '"')
            end += end[0] == '\\' && end[1] ? 2 : 1;
        if (*end)
            end++;
    } else if (isalnum((unsigned char)*at)) {
        /* A name may hold hyphens, and digits after one are no number. */
        const char *also = isdigit((unsigned char)*at) ? "_." : "_.-";
        while (isalnum((unsigned char)*end) || (*end && strchr(also, *end)))
            end++;
    }
    return (size_t)(end - at);
}

/* Why libconfig would misread the token, or NULL. */
static const char *problem_with(struct span token)
{
    if (token.len == 0)
        return "this comment is never closed";
    if (isdigit((unsigned char)*token.data) && strtod(token.data, NULL) > INT32_MAX)
        return "this number is too large";
    if (is_line_comment(token.data) && memchr(token.data, '\r', token.len - 1))
        return "a lone CR does not end this comment; save the file with LF or CRLF";
    if (starts_with(token.data, "@include"))
        return "@include is not supported; keep the settings in one file";
    return NULL;
}

static bool check_tokens(const char *origin, const char *text, struct error *err)
{
    int line = 1;
    while (*text) {
        struct span token = {text, token_length(text)};
        const char *problem = problem_with(token);
        if (problem)
            return error_set(err, ERR_INVALID, "%s line %d: %s", origin, line, problem);
        for (size_t i = 0; i < token.len; i++)
            if (text[i] == '\n')
                line++;
        text += token.len;
    }
    return true;
}

bool settings_text_prepare(const char *origin, struct span text, struct buf *out, struct error *err)
{
    if (memchr(text.data, '\0', text.len))
        return error_set(err, ERR_INVALID, "%s is not UTF-8 text; save it as UTF-8", origin);
    /* libconfig refuses a BOM, and a last comment with no line end. */
    out->max = text.len + 1;
    buf_add_span(out, span_without_bom(text));
    buf_add_text(out, "\n");
    return check_tokens(origin, buf_text(out), err);
}
