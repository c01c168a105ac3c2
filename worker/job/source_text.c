#include "job/source_text.h"

#include <ctype.h>
#include <string.h>

enum { MAX_HERE_DOCUMENTS = 16, MAX_DELIMITER_BYTES = 256 }; /* Bash has the first bound too. */

struct here_document {
    char delimiter[MAX_DELIMITER_BYTES];
    size_t len;
    bool strips_tabs;
};

/* Knows the comments and strings that the languages have in common, and Bash's here-documents.
 * A CR in a string or a here-document stays as it is. */
struct source_scanner {
    enum { IN_CODE, IN_COMMENT, IN_STRING, IN_HERE_DOCUMENT } state;
    char quote; /* What ends the string. */
    bool takes_escapes, escaped;
    bool is_bash; /* Its single quotes take no escapes. */
    char previous;
    size_t arithmetic_depth; /* Open brackets, from the (( or $[ on. */
    /* Those of one line, and how many of them have ended. */
    struct here_document documents[MAX_HERE_DOCUMENTS];
    size_t document_count, documents_ended;
};

/* `at` is just after the <<. The delimiter is the next word, without its quotes. */
static void add_here_document(struct source_scanner *scanner, const char *at)
{
    struct here_document document = {.strips_tabs = *at == '-'};
    if (document.strips_tabs)
        at++;
    at += strspn(at, " \t");
    const char *word = at;
    char quote = 0;
    for (; !strchr(quote ? "\r\n" : " \t\r\n;&|<>()", *at); at++) {
        if (at - word >= MAX_DELIMITER_BYTES)
            return;
        if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = (char)(quote ? '\0' : *at);
        else if (!quote && *at == '\\' && at[1])
            document.delimiter[document.len++] = *++at;
        else
            document.delimiter[document.len++] = *at;
    }
    if (at > word && scanner->document_count < MAX_HERE_DOCUMENTS)
        scanner->documents[scanner->document_count++] = document;
}

/* A lone CR after the delimiter counts, so that it is reported as the line end that it is. */
static bool is_delimiter(const struct here_document *document, const char *line)
{
    if (document->strips_tabs)
        line += strspn(line, "\t");
    return strncmp(line, document->delimiter, document->len) == 0 &&
           strchr("\r\n", line[document->len]);
}

/* `next` is the line that follows. */
static void start_line(struct source_scanner *scanner, const char *next)
{
    scanner->state = IN_CODE;
    if (scanner->documents_ended == scanner->document_count)
        scanner->documents_ended = scanner->document_count = 0;
    else if (is_delimiter(&scanner->documents[scanner->documents_ended], next))
        scanner->documents_ended++;
    else
        scanner->state = IN_HERE_DOCUMENT;
}

static void scan_arithmetic(struct source_scanner *scanner, const char *at)
{
    if (*at == '(' || *at == '[')
        scanner->arithmetic_depth++;
    else if (*at == ')' || *at == ']')
        scanner->arithmetic_depth--;
}

static void scan_code(struct source_scanner *scanner, const char *at)
{
    char previous = scanner->previous;
    bool starts_word = !previous || isspace((unsigned char)previous);
    if (starts_word && (*at == '#' || starts_with(at, "//"))) {
        scanner->state = IN_COMMENT;
    } else if (strchr("\"'`", *at)) {
        scanner->state = IN_STRING;
        scanner->quote = *at;
        scanner->takes_escapes = !scanner->is_bash || *at != '\'' || previous == '$';
    } else if (scanner->arithmetic_depth) {
        scan_arithmetic(scanner, at);
    } else if (starts_with(at, "((") || (previous == '$' && *at == '[')) {
        scanner->arithmetic_depth = 1;
    } else if (previous != '<' && starts_with(at, "<<") && at[2] != '<') {
        add_here_document(scanner, at + 2);
    }
}

static void scan(struct source_scanner *scanner, const char *at)
{
    if (scanner->escaped)
        scanner->escaped = false;
    else if (scanner->state == IN_STRING && *at == '\\')
        scanner->escaped = scanner->takes_escapes;
    else if (scanner->state == IN_STRING)
        scanner->state = *at == scanner->quote ? IN_CODE : IN_STRING;
    else if (*at == '\n')
        start_line(scanner, at + 1);
    else if (scanner->state == IN_COMMENT && *at == '\r')
        scanner->state = IN_CODE;
    else if (scanner->state == IN_CODE && *at == '\\')
        scanner->escaped = true;
    else if (scanner->state == IN_CODE)
        scan_code(scanner, at);
    scanner->previous = *at;
}

/* A file that was converted to CRLF twice has two CRs. */
static bool is_before_lf(const char *at)
{
    return starts_with(at, "\r\n") || starts_with(at, "\r\r\n");
}

/* A text with no LF before its end is one line, or has lines that end in CR. It is one line only if
 * it quotes every CR, as `tr -d` may. */
static bool lines_end_in_cr(struct span text, bool is_bash)
{
    if (memchr(text.data, '\n', text.len - 1))
        return false;
    if (text.data[text.len - 1] == '\r')
        return true;
    struct source_scanner scanner = {.is_bash = is_bash};
    for (const char *at = text.data; *at && !is_before_lf(at); at++) {
        if (*at == '\r' && scanner.state != IN_STRING)
            return true;
        scan(&scanner, at);
    }
    return scanner.state == IN_STRING;
}

static struct span with_lf_for_each_cr(struct span text, struct arena *arena)
{
    char *out = arena_alloc(arena, text.len + 1);
    size_t len = 0;
    for (const char *at = text.data; *at; at++)
        if (!starts_with(at, "\r\n"))
            out[len++] = (char)(*at == '\r' ? '\n' : *at);
    return (struct span){out, len};
}

/* A lone CR ends a comment, which in some languages would otherwise hide the code after it. */
static struct source_text read_lf_lines(struct span text, bool is_bash, struct arena *arena)
{
    char *out = arena_alloc(arena, text.len + 1);
    struct source_text source = {.text.data = out};
    struct source_scanner scanner = {.is_bash = is_bash};
    struct source_scanner bash = {.is_bash = true};
    size_t line = 1;
    for (const char *at = text.data; *at; at++) {
        if (is_before_lf(at))
            continue;
        bool is_quoted = bash.state == IN_STRING || bash.state == IN_HERE_DOCUMENT;
        if (*at == '\r' && at[1] && !is_quoted && !source.stray_cr_line)
            source.stray_cr_line = line;
        bool ends_line = *at == '\r' && (scanner.state == IN_COMMENT || !at[1]);
        out[source.text.len++] = (char)(ends_line ? '\n' : *at);
        if (*at == '\n')
            line++;
        scan(&scanner, at);
        scan(&bash, at);
    }
    return source;
}

struct source_text source_text_read(struct span code, bool is_bash, struct arena *arena)
{
    struct span text = span_without_bom(code);
    if (!memchr(text.data, '\r', text.len))
        return (struct source_text){.text = text};
    if (lines_end_in_cr(text, is_bash))
        return (struct source_text){.text = with_lf_for_each_cr(text, arena)};
    return read_lf_lines(text, is_bash, arena);
}
