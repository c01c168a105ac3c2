#include "job/secret_encodings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/buf.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/percent.h"

/* Shorter lines, such as "}", are common in innocent text. Each encoding slows the masking. */
enum { MIN_LINE_BYTES = 16, MAX_LINES = 100, WHOLE_FORMS = 7, LONGEST_ESCAPE = 6 };
enum { MIN_PASSWORD_BYTES = 6, MAX_PASSWORDS = 8 };

/* The parts of a value that are secrets by themselves. */
struct passwords {
    const char *items[MAX_PASSWORDS];
    size_t count;
    struct arena *arena;
};

static void add_unique(struct strings *all, struct span text, struct arena *arena)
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
    for (size_t most = all->count + MAX_LINES; *value && all->count < most;) {
        value += strspn(value, " \t\r\n");
        struct span line = {value, strcspn(value, "\r\n")};
        if (line.len >= MIN_LINE_BYTES)
            add_unique(all, line, arena);
        value += line.len;
    }
}

/* An HTTP library's error quotes the URL, with a key in its query. */
static void add_percent_encoded(struct buf *out, const char *value)
{
    for (; *value; value++)
        if (isalnum((unsigned char)*value) || strchr("-._~", *value))
            buf_add(out, value, 1);
        else
            buf_printf(out, "%%%02X", (unsigned char)*value);
}

/* A displayed table has the first three entities, and Python's html.escape all five. */
static void add_as_html(struct buf *out, const char *value, const char *escaped)
{
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#x27;"};
    for (; *value; value++) {
        const char *found = strchr(escaped, *value);
        if (found)
            buf_add_text(out, entities[found - escaped]);
        else
            buf_add(out, value, 1);
    }
}

/* Plotly escapes these too in a chart's page, so that no text can end its script. */
static void add_as_script(struct buf *out, struct span json)
{
    for (size_t i = 0; i < json.len; i++)
        if (strchr("<>/", json.data[i]))
            buf_printf(out, "\\u%04x", json.data[i]);
        else
            buf_add(out, json.data + i, 1);
}

static void add_encodings(struct strings *all, const char *value, struct arena *arena)
{
    AUTO_BUF struct buf text = {.max = LONGEST_ESCAPE * strlen(value) + KIB};
    add_unique(all, span_of(value), arena);
    json_put_text(&text, NULL, value);
    struct span json = {text.data + 1, text.len - 2};
    add_unique(all, json, arena);
    AUTO_BUF struct buf script = {.max = text.max};
    add_as_script(&script, json);
    add_unique(all, buf_span(&script), arena);
    buf_truncate(&text, 0);
    add_as_repr(&text, value);
    add_unique(all, buf_span(&text), arena);
    buf_truncate(&text, 0);
    add_percent_encoded(&text, value);
    add_unique(all, buf_span(&text), arena);
    buf_truncate(&text, 0);
    add_as_html(&text, value, "&<>");
    add_unique(all, buf_span(&text), arena);
    buf_truncate(&text, 0);
    add_as_html(&text, value, "&<>\"'");
    add_unique(all, buf_span(&text), arena);
    add_lines(all, value, arena);
}

static void add_password(struct passwords *found, struct span text)
{
    if (text.data && strnlen(text.data, text.len) >= MIN_PASSWORD_BYTES &&
        found->count < MAX_PASSWORDS)
        found->items[found->count++] = arena_copy(found->arena, text);
}

static void find_in_url(struct passwords *found, const char *value)
{
    const char *scheme_end = strstr(value, "://");
    if (!scheme_end)
        return;
    const char *user = scheme_end + strlen("://");
    const char *end = memrchr(user, '@', strcspn(user, "/?# \n"));
    const char *colon = end ? memchr(user, ':', (size_t)(end - user)) : NULL;
    if (!colon)
        return;
    struct span password = {colon + 1, (size_t)(end - colon - 1)};
    AUTO_BUF struct buf decoded = {.max = password.len};
    percent_add_decoded(&decoded, password);
    add_password(found, password);
    if (decoded.len < password.len)
        add_password(found, buf_span(&decoded));
}

static bool names_a_password(const char *name)
{
    static const char *const endings[] = {"password", "passwd", "secret", "token", "key"};
    size_t len = strlen(name);
    for (size_t i = 0; i < ARRAY_LEN(endings); i++)
        if (len >= strlen(endings[i]) &&
            strcasecmp(name + len - strlen(endings[i]), endings[i]) == 0)
            return true;
    return false;
}

/* Cloud providers keep credentials as a JSON object, which a program takes apart. */
static void find_in_json(struct passwords *found, const char *value)
{
    AUTO_ARENA struct arena arena = {0};
    struct json_members member = {0};
    struct error ignored = {0};
    if (!json_check(span_of(value), &member.rest, &ignored) ||
        json_type_of(member.rest) != JSON_OBJECT)
        return;
    while (json_next(&member))
        if (names_a_password(json_string(member.key, &arena).data))
            add_password(found, json_string(member.value, &arena));
}

struct strings secret_encodings_of(struct strings values, struct arena *arena)
{
    size_t most = values.count * (1 + MAX_PASSWORDS) * (WHOLE_FORMS + MAX_LINES);
    struct strings all = {.items = arena_alloc(arena, most * sizeof *all.items)};
    for (size_t i = 0; i < values.count; i++) {
        struct passwords passwords = {.arena = arena};
        find_in_url(&passwords, values.items[i]);
        find_in_json(&passwords, values.items[i]);
        add_encodings(&all, values.items[i], arena);
        for (size_t part = 0; part < passwords.count; part++)
            add_encodings(&all, passwords.items[part], arena);
    }
    return all;
}
