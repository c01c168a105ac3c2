#include "replay/diff.h"

#include <string.h>

#include "common/utf8.h"

enum {
    CONTEXT_LINES = 2,
    WINDOW_LINES = 500, /* Matching costs its square, so it covers only this many of each text. */
    MAX_SHOWN_LINES = 60,
    MAX_RUN_LINES = 12, /* So that many removed lines leave room for the added ones. */
    MAX_LINE_BYTES = 160,
    LEAD_BYTES = 40,
};

struct line_window {
    struct span lines[WINDOW_LINES]; /* Each with its newline, if it has one. */
    size_t count, at;
    struct span rest;
};

struct diff {
    struct buf *out;
    struct line_window before, after;
    size_t first_line, shown;
    bool marks_ends;
    /* How many lines can be matched from these two on. */
    uint16_t matches[WINDOW_LINES + 1][WINDOW_LINES + 1];
};

static struct span take_line(struct span *text)
{
    const char *end = text->len ? memchr(text->data, '\n', text->len) : NULL;
    struct span line = {text->data, end ? (size_t)(end - text->data) + 1 : text->len};
    if (line.len)
        *text = (struct span){text->data + line.len, text->len - line.len};
    return line;
}

static bool are_equal(struct span left, struct span right)
{
    return left.len == right.len && (!left.len || memcmp(left.data, right.data, left.len) == 0);
}

static bool ends_line(struct span text)
{
    return text.len && text.data[text.len - 1] == '\n';
}

/* Takes off the lines that both start with, but for some context. Returns how many. */
static size_t skip_common_start(struct span *before, struct span *after)
{
    size_t common = 0;
    for (struct span left = *before, right = *after;
         left.len && are_equal(take_line(&left), take_line(&right));)
        common++;
    size_t skipped = common - MIN(common, CONTEXT_LINES);
    for (size_t i = 0; i < skipped; i++) {
        take_line(before);
        take_line(after);
    }
    return skipped;
}

static void fill_window(struct line_window *window, struct span text)
{
    while (text.len && window->count < WINDOW_LINES)
        window->lines[window->count++] = take_line(&text);
    window->rest = text;
}

static void count_matches(struct diff *diff)
{
    for (size_t i = diff->before.count; i-- > 0;)
        for (size_t j = diff->after.count; j-- > 0;)
            diff->matches[i][j] = are_equal(diff->before.lines[i], diff->after.lines[j])
                                      ? (uint16_t)(diff->matches[i + 1][j + 1] + 1)
                                      : MAX(diff->matches[i + 1][j], diff->matches[i][j + 1]);
}

/* A long line is shown from a little before it departs from `other`. */
static void show_line(struct diff *diff, char sign, struct span line, struct span other)
{
    size_t same = 0;
    while (same < MIN(line.len, other.len) && line.data[same] == other.data[same])
        same++;
    struct span text = line;
    if (ends_line(line))
        text.len--;
    size_t skipped = text.len > MAX_LINE_BYTES ? same - MIN(same, LEAD_BYTES) : 0;
    struct span tail = utf8_tail(text, text.len - skipped);
    struct span shown = utf8_head(tail, MAX_LINE_BYTES);
    buf_printf(diff->out, "%c%s", sign, skipped ? "..." : "");
    utf8_add_escaped(diff->out, shown);
    buf_printf(diff->out, "%s\n%s", shown.len < tail.len ? "..." : "",
               diff->marks_ends && !ends_line(line) ? "\\ no newline at the end\n" : "");
    diff->shown++;
}

struct line_range {
    const struct span *items;
    size_t count;
};

static void show_lines(struct diff *diff, char sign, struct line_range lines,
                       struct line_range others)
{
    for (size_t i = 0; i < MIN(lines.count, MAX_RUN_LINES); i++)
        show_line(diff, sign, lines.items[i],
                  i < others.count ? others.items[i] : (struct span){0});
    if (lines.count > MAX_RUN_LINES)
        buf_printf(diff->out, "%c... and more lines\n", sign);
}

static bool is_at_match(const struct diff *diff)
{
    const struct line_window *before = &diff->before;
    const struct line_window *after = &diff->after;
    return before->at < before->count && after->at < after->count &&
           are_equal(before->lines[before->at], after->lines[after->at]);
}

/* Past the end of a window that cuts its text, a line that looks new may only be shifted. */
static bool is_at_end(const struct diff *diff)
{
    bool before_ended = diff->before.at == diff->before.count;
    bool after_ended = diff->after.at == diff->after.count;
    return (before_ended && (after_ended || diff->before.rest.len)) ||
           (after_ended && diff->after.rest.len);
}

static void show_change(struct diff *diff)
{
    struct line_window *before = &diff->before;
    struct line_window *after = &diff->after;
    struct line_range removed = {.items = before->lines + before->at};
    struct line_range added = {.items = after->lines + after->at};
    while (!is_at_match(diff) && (before->at < before->count || after->at < after->count)) {
        bool removes = after->at == after->count ||
                       (before->at < before->count && diff->matches[before->at + 1][after->at] >=
                                                          diff->matches[before->at][after->at + 1]);
        if (removes) {
            before->at++;
            removed.count++;
        } else {
            after->at++;
            added.count++;
        }
    }
    show_lines(diff, '-', removed, added);
    show_lines(diff, '+', added, removed);
}

/* Shows the equal lines that are next to a change, and passes over the others. */
static void show_context(struct diff *diff)
{
    size_t start = diff->before.at;
    while (is_at_match(diff)) {
        diff->before.at++;
        diff->after.at++;
    }
    size_t end = diff->before.at;
    size_t leading = diff->shown ? MIN(end - start, CONTEXT_LINES) : 0;
    size_t trailing = is_at_end(diff) ? 0 : MIN(end - start - leading, CONTEXT_LINES);
    const struct span *lines = diff->before.lines;
    show_lines(diff, ' ', (struct line_range){.items = lines + start, .count = leading},
               (struct line_range){0});
    if (trailing && (leading + trailing < end - start || (!diff->shown && diff->first_line > 1)))
        buf_printf(diff->out, "@ line %zu\n", diff->first_line + end - trailing);
    show_lines(diff, ' ', (struct line_range){.items = lines + end - trailing, .count = trailing},
               (struct line_range){0});
}

static struct span unread(const struct line_window *window)
{
    const char *from = window->at < window->count ? window->lines[window->at].data : NULL;
    return from ? (struct span){from, (size_t)(window->rest.data - from) + window->rest.len}
                : window->rest;
}

void diff_add(struct buf *out, struct span before, struct span after)
{
    if (are_equal(before, after))
        return;
    AUTO_FREE struct diff *diff = must_alloc(sizeof *diff);
    diff->out = out;
    diff->marks_ends = before.len && after.len && ends_line(before) != ends_line(after);
    diff->first_line = 1 + skip_common_start(&before, &after);
    fill_window(&diff->before, before);
    fill_window(&diff->after, after);
    count_matches(diff);
    show_context(diff);
    while (!is_at_end(diff) && diff->shown < MAX_SHOWN_LINES) {
        show_change(diff);
        show_context(diff);
    }
    if (!are_equal(unread(&diff->before), unread(&diff->after)))
        buf_add_text(out, "@ more lines differ\n");
}
