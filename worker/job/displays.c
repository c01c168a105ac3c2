#include "job/displays.h"

#include <fnmatch.h>
#include <string.h>

#include "common/json.h"
#include "common/json_write.h"

#define MIME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.+-_"

/* For the member's name and its brackets; and for a comma and an object's braces. */
enum { MEMBER_BYTES = 16, PUNCTUATION_BYTES = 3 };

static bool is_mime_type(struct span name)
{
    size_t kind = strspn(name.data, MIME_CHARACTERS);
    if (kind == 0 || name.data[kind] != '/')
        return false;
    size_t rest = strspn(name.data + kind + 1, MIME_CHARACTERS);
    return rest > 0 && kind + 1 + rest == name.len;
}

/* So that a reader can rely on the type: only those for JSON hold anything but a string. */
static bool is_valid(const struct json_members *form)
{
    AUTO_ARENA struct arena arena = {0};
    struct span name = json_string(form->key, &arena);
    if (!is_mime_type(name))
        return false;
    return json_type_of(form->value) == JSON_STRING || fnmatch("*json", name.data, 0) == 0;
}

/* Returns whether it is whole. */
static bool add_display(struct buf *list, struct span display)
{
    if (json_type_of(display) != JSON_OBJECT)
        return false;
    bool has_room = display.len + PUNCTUATION_BYTES <= list->max - list->len;
    size_t start = list->len;
    size_t kept = 0;
    bool whole = true;
    json_open_object(list, NULL);
    for (struct json_members form = {.rest = display}; json_next(&form);) {
        if (is_valid(&form) && (has_room || span_is(form.key, "\"text/plain\""))) {
            json_put_member(list, form.key, form.value);
            kept++;
        } else {
            whole = false;
        }
    }
    json_close_object(list);
    if (list->overflowed)
        whole = false;
    if (list->overflowed || kept == 0)
        buf_truncate(list, start);
    return whole;
}

static bool add_value(struct buf *list, struct span value)
{
    json_open_object(list, NULL);
    json_put_span(list, "text/plain", value);
    json_close_object(list);
    bool fits = !list->overflowed;
    if (!fits)
        buf_truncate(list, 0);
    return fits;
}

static bool add_reported(struct buf *list, struct span report)
{
    struct json_members each = {0};
    struct error ignored = {0};
    if (!json_check_inside(1, report, &each.rest, &ignored) ||
        json_type_of(each.rest) != JSON_ARRAY)
        return false;
    bool whole = true;
    while (json_next(&each))
        whole &= add_display(list, each.value);
    return whole;
}

bool displays_put(struct buf *out, const struct execution *execution, size_t space)
{
    AUTO_BUF struct buf list = {.max = space - MIN(space, MEMBER_BYTES)};
    bool whole = true;
    if (execution->displays.data)
        whole = add_reported(&list, execution->displays);
    else if (execution->value.data)
        whole = add_value(&list, execution->value);
    if (list.len) {
        json_open_array(out, "displays");
        buf_add_span(out, buf_span(&list));
        json_close_array(out);
    }
    return whole && !execution->displays_cut;
}
