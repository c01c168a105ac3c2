#include "commands/prompt_syntax.h"

#include <string.h>

struct prompt_lexer {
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

static void skip_past(struct prompt_lexer *lexer, const char *end, bool has_escapes,
                      bool spans_lines)
{
    for (; *lexer->at && !starts_with(lexer->at, end); lexer->at++) {
        if (*lexer->at == '\n' && !spans_lines)
            return;
        if (has_escapes && lexer->at[0] == '\\' && lexer->at[1])
            lexer->at++;
    }
    lexer->unfinished = !*lexer->at;
    if (*lexer->at)
        lexer->at += strlen(end);
}

static void skip_string(struct prompt_lexer *lexer)
{
    char mark = *lexer->at;
    char quote[] = {mark, mark, mark, '\0'};
    bool triple = lexer->syntax == SYNTAX_PYTHON && starts_with(lexer->at, quote);
    bool in_shell = lexer->syntax == SYNTAX_SHELL;
    quote[triple ? 3 : 1] = '\0';
    lexer->at += strlen(quote);
    skip_past(lexer, quote, !in_shell || mark != '\'', triple || in_shell || mark == '`');
    lexer->last = mark;
}

static void skip_here_document(struct prompt_lexer *lexer)
{
    const char *word = lexer->at + strspn(lexer->at, "<- '\"");
    int len = (int)strcspn(word, " '\"\n;|&)>");
    char end[128];
    text_format(end, sizeof end, "\n%.*s\n", len, word);
    skip_past(lexer, end, false, true);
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
static void read_keyword(struct prompt_lexer *lexer)
{
    static const char *const opening[] = {"if", "for", "while", "until", "case", NULL};
    static const char *const closing[] = {"fi", "done", "esac", NULL};
    static const char *const leading[] = {"then", "do", "else", NULL};
    static const char *const compound[] = {
        "if", "for", "while", "try", "try:", "def", "class", "with", NULL};
    if (lexer->syntax == SYNTAX_PYTHON && lexer->last == '\n' && lexer->depth == 0 &&
        (*lexer->at == '@' || is_one_of(lexer->at, compound)))
        lexer->has_block = true;
    if (lexer->syntax != SYNTAX_SHELL || !strchr("\n;&|({", lexer->last))
        return;
    while (is_one_of(lexer->at, leading) && lexer->at[strcspn(lexer->at, " \n")] == ' ')
        lexer->at += strcspn(lexer->at, " ") + 1;
    if (is_one_of(lexer->at, opening))
        lexer->depth++;
    else if (is_one_of(lexer->at, closing))
        lexer->depth--;
}

static void read_code(struct prompt_lexer *lexer)
{
    read_keyword(lexer);
    char byte = *lexer->at;
    if (!byte || strchr("'\"`", byte))
        return;
    lexer->at++;
    /* In a shell, a pattern of `case` ends in a lone ")". */
    bool counts = lexer->syntax != SYNTAX_SHELL || strchr("{}", byte);
    if (counts && strchr("([{", byte))
        lexer->depth++;
    else if (counts && strchr(")]}", byte))
        lexer->depth--;
    if (byte == '\n' && lexer->syntax == SYNTAX_PYTHON && lexer->depth == 0 && lexer->last == ':')
        lexer->has_block = true;
    if (lexer->syntax == SYNTAX_SHELL && (byte == '|' || (byte == '&' && lexer->last == '&')))
        lexer->unfinished = !lexer->at[strspn(lexer->at, " \t\n")];
    if (byte != ' ' && byte != '\t')
        lexer->last = byte;
}

static bool at_line_comment(const struct prompt_lexer *lexer, const char *start)
{
    if (lexer->syntax == SYNTAX_BRACES)
        return starts_with(lexer->at, "//");
    return *lexer->at == '#' && (lexer->syntax == SYNTAX_PYTHON || lexer->at == start ||
                                 strchr(" \t\n;", lexer->at[-1]));
}

/* A magic's line, or a command's, is not Python. */
static bool at_ipython_line(const struct prompt_lexer *lexer)
{
    return lexer->syntax == SYNTAX_PYTHON && lexer->last == '\n' && lexer->depth == 0 &&
           (*lexer->at == '%' || *lexer->at == '!');
}

static bool ends_in_blank_line(const char *text)
{
    size_t len = strlen(text);
    return len >= 2 && text[len - 2] == '\n';
}

bool prompt_is_complete(enum prompt_syntax syntax, const char *text)
{
    struct prompt_lexer lexer = {.syntax = syntax, .at = text, .last = '\n'};
    /* A cell magic's body is in any language. */
    if (syntax == SYNTAX_PYTHON && starts_with(text, "%%"))
        return ends_in_blank_line(text);
    while (*lexer.at) {
        if (at_line_comment(&lexer, text)) {
            lexer.at += strcspn(lexer.at, "\n");
        } else if (at_ipython_line(&lexer)) {
            skip_past(&lexer, "\n", true, true);
        } else if (syntax == SYNTAX_BRACES && starts_with(lexer.at, "/*")) {
            skip_past(&lexer, "*/", false, true);
        } else if (syntax == SYNTAX_SHELL && starts_with(lexer.at, "<<<")) {
            lexer.at += 3;
        } else if (syntax == SYNTAX_SHELL && starts_with(lexer.at, "<<")) {
            skip_here_document(&lexer);
        } else if (*lexer.at == '\\' && lexer.at[1]) {
            lexer.at += 2;
            lexer.unfinished = !*lexer.at;
        } else if (strchr("'\"`", *lexer.at)) {
            skip_string(&lexer);
        } else {
            read_code(&lexer);
        }
    }
    return !lexer.unfinished && lexer.depth <= 0 && (!lexer.has_block || ends_in_blank_line(text));
}
