#include "job/source_text.h"

#include <ctype.h>
#include <string.h>

/* Knows only what the languages have in common. It takes for a string whatever may be one, since a
 * CR in a string stays as it is. */
struct scanner {
    enum { IN_CODE, IN_COMMENT, IN_STRING } place;
    char quote; /* What ends the string. 0 once a here-document may have begun. */
    bool escaped;
    char previous;
};

static void scan_code(struct scanner *scanner, const char *at)
{
    bool starts_word = !scanner->previous || isspace((unsigned char)scanner->previous);
    bool is_here_document = scanner->previous != '<' && starts_with(at, "<<") && at[2] != '<';
    if (starts_word && (*at == '#' || starts_with(at, "//"))) {
        scanner->place = IN_COMMENT;
    } else if (strchr("\"'`", *at) || is_here_document) {
        scanner->place = IN_STRING;
        scanner->quote = (char)(is_here_document ? '\0' : *at);
    }
}

static void scan(struct scanner *scanner, const char *at)
{
    if (scanner->escaped)
        scanner->escaped = false;
    else if (scanner->place == IN_COMMENT)
        scanner->place = *at == '\n' || *at == '\r' ? IN_CODE : IN_COMMENT;
    else if (*at == '\\')
        scanner->escaped = true;
    else if (scanner->place == IN_CODE)
        scan_code(scanner, at);
    else if (*at == scanner->quote)
        scanner->place = IN_CODE;
    scanner->previous = *at;
}

/* A file that was converted to CRLF twice has two CRs. */
static bool is_before_lf(const char *at)
{
    return starts_with(at, "\r\n") || starts_with(at, "\r\r\n");
}

/* A text with no LF before its end is one line, or has lines that end in CR. It is one line only if
 * it quotes every CR, as `tr -d` may. */
static bool lines_end_in_cr(struct span text)
{
    if (memchr(text.data, '\n', text.len - 1))
        return false;
    if (text.data[text.len - 1] == '\r')
        return true;
    struct scanner scanner = {0};
    for (const char *at = text.data; *at && !is_before_lf(at); at++) {
        if (*at == '\r' && (scanner.place != IN_STRING || !scanner.quote))
            return true;
        scan(&scanner, at);
    }
    return scanner.place == IN_STRING && scanner.quote;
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
static struct source_text read_lf_lines(struct span text, struct arena *arena)
{
    char *out = arena_alloc(arena, text.len + 1);
    struct source_text source = {.text.data = out};
    struct scanner scanner = {0};
    size_t line = 1;
    for (const char *at = text.data; *at; at++) {
        if (is_before_lf(at))
            continue;
        if (*at == '\r' && at[1] && scanner.place != IN_STRING && !source.stray_cr_line)
            source.stray_cr_line = line;
        bool ends_line = *at == '\r' && (scanner.place == IN_COMMENT || !at[1]);
        out[source.text.len++] = (char)(ends_line ? '\n' : *at);
        line += *at == '\n';
        scan(&scanner, at);
    }
    return source;
}

struct source_text source_text_read(struct span code, struct arena *arena)
{
    struct span text = span_without_bom(code);
    if (!memchr(text.data, '\r', text.len))
        return (struct source_text){.text = text};
    if (lines_end_in_cr(text))
        return (struct source_text){.text = with_lf_for_each_cr(text, arena)};
    return read_lf_lines(text, arena);
}
