#include "sandbox/import_scan.h"

#include <string.h>

enum { MAX_NAME_SIZE = 256 };

struct statement {
    const char *start, *end;
    bool is_indented, has_colon, has_parenthesis;
};

struct import_scanner {
    bool (*visit)(void *context, struct sure_import import);
    void *context;
    bool stopped, is_leading;
    bool starts_line;
    bool is_sure;     /* The line is at the top level, or among the first imports of a `try`. */
    bool follows_try; /* Only imports have come since a top-level `try`. */
    bool is_in_function;
};

static const char *skip_string(const char *at)
{
    size_t quotes = at[1] == *at && at[2] == *at ? 3 : 1;
    const char *end = at + quotes;
    while (*end && strncmp(end, at, quotes) != 0)
        end += *end == '\\' && end[1] ? 2 : 1;
    return *end ? end + quotes : end;
}

/* It ends at a semicolon, a comment or the end of a line, outside any brackets. */
static struct statement read_statement(const char *line)
{
    const char *at = line + strspn(line, " \t\r");
    struct statement statement = {.start = at, .is_indented = at > line};
    size_t depth = 0;
    while (*at && (depth || !strchr(";#\n", *at))) {
        if (strchr("([{", *at))
            depth++;
        else if (depth && strchr(")]}", *at))
            depth--;
        statement.has_parenthesis |= *at == '(';
        statement.has_colon |= *at == ':' && !depth;
        if (*at == '"' || *at == '\'')
            at = skip_string(at);
        else if (*at == '#')
            at = strchrnul(at, '\n');
        else
            at += *at == '\\' && at[1] ? 2 : 1;
    }
    statement.end = at;
    return statement;
}

static size_t word_length(const char *at)
{
    size_t len = 0;
    while (is_word_character(at[len]))
        len++;
    return len;
}

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && strchr(" \t\r\n\\(#", *at))
        at = *at == '#' ? strchrnul(at, '\n') : at + 1;
    return MIN(at, end);
}

/* Adds each part of the dotted name at `at` to `name`, visits it so far, and returns the rest. */
static const char *visit_parts(struct import_scanner *scanner, char name[MAX_NAME_SIZE],
                               const char *at)
{
    for (;; at++) {
        size_t len = strlen(name);
        size_t part = word_length(at);
        bool is_plain = part && (unsigned char)at[part] < 0x80 &&
                        text_format(name + len, MAX_NAME_SIZE - len, "%s%.*s", len ? "." : "",
                                    (int)MIN(part, MAX_NAME_SIZE), at);
        if (!is_plain) {
            scanner->stopped = true;
            return at;
        }
        struct sure_import import = {.name = name, .is_leading = scanner->is_leading};
        if (!scanner->stopped && !scanner->visit(scanner->context, import))
            scanner->stopped = true;
        at += part;
        if (*at != '.')
            return at;
    }
}

/* `at` is in a list such as `a as b, c.d`, whose names all lie in `package`. */
static void visit_list(struct import_scanner *scanner, const char *package, const char *at,
                       const char *end)
{
    for (at = skip_blanks(at, end); at < end && !strchr("*)", *at) && !scanner->stopped;) {
        char name[MAX_NAME_SIZE];
        text_format(name, sizeof name, "%s", package);
        at = visit_parts(scanner, name, at);
        while (at < end && *at != ',')
            at = *at == '#' ? strchrnul(at, '\n') : at + 1;
        at = at < end ? skip_blanks(at + 1, end) : end;
    }
}

static void visit_import(struct import_scanner *scanner, struct statement statement)
{
    char package[MAX_NAME_SIZE] = "";
    const char *at = statement.start;
    if (starts_with(at, "from ")) {
        at = visit_parts(scanner, package, skip_blanks(at + strlen("from"), statement.end));
        at = skip_blanks(at, statement.end);
    }
    if (starts_with(at, "import"))
        visit_list(scanner, package, at + strlen("import"), statement.end);
}

/* A module that is loaded already would miss what the program sets for it. */
static bool changes_environment(struct statement statement)
{
    static const char *const words[] = {"environ[", "environ.setdefault", "environ.update",
                                        "putenv"};
    size_t len = (size_t)(statement.end - statement.start);
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (memmem(statement.start, len, words[i], strlen(words[i])))
            return true;
    return false;
}

/* A docstring, or a name that is given a value, with no call in either. */
static bool only_names_a_value(struct statement statement)
{
    const char *after_name = statement.start + word_length(statement.start);
    if (statement.has_parenthesis)
        return false;
    if (after_name == statement.start)
        return *after_name == '"' || *after_name == '\'';
    return after_name[strspn(after_name, " ")] == '=';
}

static void scan_statement(struct import_scanner *scanner, struct statement statement)
{
    const char *start = statement.start;
    bool is_import = starts_with(start, "import ") || starts_with(start, "from ");
    bool is_try = starts_with(start, "try:");
    if (scanner->starts_line && !statement.is_indented) {
        scanner->is_in_function = starts_with(start, "def ") || starts_with(start, "async def ");
        scanner->follows_try = is_try;
        scanner->is_sure = true;
    } else if (scanner->starts_line) {
        scanner->follows_try = scanner->follows_try && is_import;
        scanner->is_sure = scanner->follows_try;
    }
    /* All that follows `if ready:` on its line depends on the condition. */
    if (statement.has_colon)
        scanner->is_sure = false;

    bool is_bare_try =
        is_try && skip_blanks(start + strlen("try:"), statement.end) == statement.end;
    if (is_import && scanner->is_sure)
        visit_import(scanner, statement);
    else if (!scanner->is_in_function && !is_bare_try && !only_names_a_value(statement))
        scanner->is_leading = false;
}

void import_scan(const char *code, bool (*visit)(void *context, struct sure_import import),
                 void *context)
{
    struct import_scanner scanner = {
        .visit = visit, .context = context, .is_leading = true, .starts_line = true};
    for (const char *at = code; *at && !scanner.stopped;) {
        struct statement statement = read_statement(at);
        if (changes_environment(statement))
            return;
        if (statement.end > statement.start)
            scan_statement(&scanner, statement);
        scanner.starts_line = *statement.end != ';';
        at = *statement.end == '#' ? strchrnul(statement.end, '\n') : statement.end;
        if (*at)
            at++;
    }
}
