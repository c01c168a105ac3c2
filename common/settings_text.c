#include "common/settings_text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Rows are at most two brackets deep. */
enum { ROWS_LEFT_IN_PLACE = 64, MAX_DEPTH = 8 };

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

/* The brackets that are open at some point of the text. levels[0] is the text's top. */
struct nesting {
    struct nesting_level {
        bool is_group, has_more_rows;
        size_t inner_groups; /* Those that have ended. */
    } levels[MAX_DEPTH];
    size_t depth;
    bool follows_group; /* But for separators, the last token ended one. */
};

static bool is_separator(const char *at)
{
    return isspace((unsigned char)*at) || *at == ';' || *at == ',' || is_line_comment(at) ||
           starts_with(at, "/*");
}

/* Adds what must come before a token that starts with `first`. */
static void wrap_row(struct nesting *nesting, char first, struct buf *out)
{
    if (nesting->depth >= MAX_DEPTH)
        return;
    struct nesting_level *level = &nesting->levels[nesting->depth];
    bool starts_row = nesting->follows_group && (isalpha((unsigned char)first) || first == '*');
    if (starts_row && level->is_group && level->inner_groups >= ROWS_LEFT_IN_PLACE) {
        buf_add_text(out, level->has_more_rows ? "},{" : MORE_ROWS "=({");
        level->has_more_rows = true;
    } else if (first == '}' && level->has_more_rows) {
        buf_add_text(out, "})");
    }
}

static void follow_brackets(struct nesting *nesting, char first)
{
    nesting->follows_group = first == '}';
    if (first == '{' || first == '(') {
        nesting->depth++;
        if (nesting->depth < MAX_DEPTH)
            nesting->levels[nesting->depth] = (struct nesting_level){.is_group = first == '{'};
    } else if ((first == '}' || first == ')') && nesting->depth > 0) {
        nesting->depth--;
        if (nesting->depth < MAX_DEPTH && first == '}')
            nesting->levels[nesting->depth].inner_groups++;
    }
}

/* The text must have passed check_tokens. */
static void add_with_rows_wrapped(struct buf *out, const char *text)
{
    struct nesting nesting = {0};
    while (*text) {
        size_t len = token_length(text);
        if (!is_separator(text)) {
            wrap_row(&nesting, *text, out);
            follow_brackets(&nesting, *text);
        }
        buf_add(out, text, len);
        text += len;
    }
}

bool settings_text_prepare(const char *origin, struct span text, struct buf *out, struct error *err)
{
    if (memchr(text.data, '\0', text.len))
        return error_set(err, ERR_INVALID, "%s is not UTF-8 text; save it as UTF-8", origin);
    /* libconfig refuses a BOM, and a last comment with no line end. */
    AUTO_BUF struct buf source = {.max = text.len + 1};
    buf_add_span(&source, span_without_bom(text));
    buf_add_text(&source, "\n");
    if (!check_tokens(origin, buf_text(&source), err))
        return false;
    /* Enough even if something were added before every byte. */
    out->max = source.len * sizeof(MORE_ROWS "=({");
    add_with_rows_wrapped(out, buf_text(&source));
    return true;
}
