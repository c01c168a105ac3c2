#include "commands/prompt_syntax.h"

#include <string.h>

struct scan {
    enum prompt_syntax syntax;
    const char *at;
    int depth;
    char last;       /* The last character of code that was not a blank. */
    bool has_block;  /* A Python statement that only a blank line ends. */
    bool unfinished; /* The text ended inside a string, a pipeline or the like. */
};

enum prompt_syntax prompt_syntax_of(const char *language)
{
    if (strcmp(language, "bash") == 0)
        return SYNTAX_SHELL;
    return strcmp(language, "python") == 0 ? SYNTAX_PYTHON : SYNTAX_BRACES;
}

static void skip_past(struct scan *scan, const char *end, bool has_escapes, bool spans_lines)
{
    for (; *scan->at && !starts_with(scan->at, end); scan->at++) {
        if (*scan->at == '\n' && !spans_lines)
            return;
        scan->at += has_escapes && scan->at[0] == '\\' && scan->at[1];
    }
    scan->unfinished = !*scan->at;
    scan->at += *scan->at ? strlen(end) : 0;
}

static void skip_string(struct scan *scan)
{
    char mark = *scan->at;
    char quote[] = {mark, mark, mark, '\0'};
    bool triple = scan->syntax == SYNTAX_PYTHON && starts_with(scan->at, quote);
    bool in_shell = scan->syntax == SYNTAX_SHELL;
    quote[triple ? 3 : 1] = '\0';
    scan->at += strlen(quote);
    skip_past(scan, quote, !in_shell || mark != '\'', triple || in_shell || mark == '`');
    scan->last = mark;
}

static void skip_here_document(struct scan *scan)
{
    const char *word = scan->at + strspn(scan->at, "<- '\"");
    int len = (int)strcspn(word, " '\"\n;|&)>");
    char end[128];
    text_format(end, sizeof end, "\n%.*s\n", len, word);
    skip_past(scan, end, false, true);
}

static bool is_one_of(const char *at, const char *const *words)
{
    size_t len = strcspn(at, " \t\n;&|<>()");
    for (; *words; words++)
        if (span_is((struct span){at, len}, *words))
            return true;
    return false;
}

/* Shell words count only where a command may start, so `echo done` closes nothing. */
static void read_keyword(struct scan *scan)
{
    static const char *const opening[] = {"if", "for", "while", "until", "case", NULL};
    static const char *const closing[] = {"fi", "done", "esac", NULL};
    static const char *const leading[] = {"then", "do", "else", NULL};
    static const char *const compound[] = {
        "if", "for", "while", "try", "try:", "def", "class", "with", NULL};
    if (scan->syntax == SYNTAX_PYTHON && scan->last == '\n' && scan->depth == 0)
        scan->has_block |= *scan->at == '@' || is_one_of(scan->at, compound);
    if (scan->syntax != SYNTAX_SHELL || !strchr("\n;&|({", scan->last))
        return;
    while (is_one_of(scan->at, leading) && scan->at[strcspn(scan->at, " \n")] == ' ')
        scan->at += strcspn(scan->at, " ") + 1;
    scan->depth += is_one_of(scan->at, opening) - is_one_of(scan->at, closing);
}

static void read_code(struct scan *scan)
{
    read_keyword(scan);
    char byte = *scan->at;
    if (!byte || strchr("'\"`", byte))
        return;
    scan->at++;
    /* In a shell, a pattern of `case` ends in a lone ")". */
    bool counts = scan->syntax != SYNTAX_SHELL || strchr("{}", byte);
    scan->depth += counts * (!!strchr("([{", byte) - !!strchr(")]}", byte));
    if (byte == '\n' && scan->syntax == SYNTAX_PYTHON && scan->depth == 0 && scan->last == ':')
        scan->has_block = true;
    if (scan->syntax == SYNTAX_SHELL && (byte == '|' || (byte == '&' && scan->last == '&')))
        scan->unfinished = !scan->at[strspn(scan->at, " \t\n")];
    if (byte != ' ' && byte != '\t')
        scan->last = byte;
}

static bool at_line_comment(const struct scan *scan, const char *start)
{
    if (scan->syntax == SYNTAX_BRACES)
        return starts_with(scan->at, "//");
    return *scan->at == '#' &&
           (scan->syntax == SYNTAX_PYTHON || scan->at == start || strchr(" \t\n;", scan->at[-1]));
}

bool prompt_is_complete(enum prompt_syntax syntax, const char *text)
{
    struct scan scan = {syntax, text, .last = '\n'};
    while (*scan.at) {
        if (at_line_comment(&scan, text)) {
            scan.at += strcspn(scan.at, "\n");
        } else if (syntax == SYNTAX_BRACES && starts_with(scan.at, "/*")) {
            skip_past(&scan, "*/", false, true);
        } else if (syntax == SYNTAX_SHELL && starts_with(scan.at, "<<<")) {
            scan.at += 3;
        } else if (syntax == SYNTAX_SHELL && starts_with(scan.at, "<<")) {
            skip_here_document(&scan);
        } else if (*scan.at == '\\' && scan.at[1]) {
            scan.at += 2;
            scan.unfinished = !*scan.at;
        } else if (strchr("'\"`", *scan.at)) {
            skip_string(&scan);
        } else {
            read_code(&scan);
        }
    }
    size_t len = strlen(text);
    bool ends_blank = len >= 2 && text[len - 2] == '\n';
    return !scan.unfinished && scan.depth <= 0 && (!scan.has_block || ends_blank);
}
