#include "job/spellings.h"

#include <string.h>

#include "common/buf.h"
#include "common/json_write.h"

/* Shorter lines, such as "}", are common in innocent text. Each spelling slows the mask. */
enum { LEAST_LINE_BYTES = 16, MOST_LINES = 100, WHOLE_FORMS = 3, LONGEST_ESCAPE = 6 };

static void add(struct strings *all, struct span text, struct arena *arena)
{
    const char *copy = arena_copy(arena, text);
    if (!strings_have(*all, copy))
        all->items[all->count++] = copy;
}

/* Without its quotes. Node's console.log does the same to a short string. */
static void add_as_repr(struct buf *out, const char *value)
{
    static const char special[] = "\\\n\r\t'";
    bool escapes_quote = strchr(value, '"');
    for (; *value; value++) {
        const char *found = strchr(special, *value);
        if (found && (*found != '\'' || escapes_quote))
            buf_printf(out, "\\%c", "\\nrt'"[found - special]);
        else if ((unsigned char)*value < ' ' || *value == '\x7F')
            buf_printf(out, "\\x%02x", *value);
        else
            buf_add(out, value, 1);
    }
}

/* A key in PEM form is often printed indented, or with other line ends. */
static void add_lines(struct strings *all, const char *value, struct arena *arena)
{
    for (size_t most = all->count + MOST_LINES; *value && all->count < most;) {
        value += strspn(value, " \t\r\n");
        struct span line = {value, strcspn(value, "\r\n")};
        if (line.len >= LEAST_LINE_BYTES)
            add(all, line, arena);
        value += line.len;
    }
}

struct strings spellings_of(struct strings values, struct arena *arena)
{
    size_t most = values.count * (WHOLE_FORMS + MOST_LINES);
    struct strings all = {arena_alloc(arena, most * sizeof *all.items), 0};
    for (size_t i = 0; i < values.count; i++) {
        struct span value = span_of(values.items[i]);
        AUTO_BUF struct buf text = {.max = LONGEST_ESCAPE * value.len + KIB};
        add(&all, value, arena);
        json_put_span(&text, NULL, value);
        add(&all, (struct span){text.data + 1, text.len - 2}, arena);
        buf_truncate(&text, 0);
        add_as_repr(&text, value.data);
        add(&all, buf_span(&text), arena);
        add_lines(&all, value.data, arena);
    }
    return all;
}
