#include "sandbox/import_list.h"

#include <string.h>

#include "sandbox/import_scan.h"

struct span import_list_next(const char **names)
{
    struct span name = {*names, strcspn(*names, " ")};
    *names += name.len + (name.data[name.len] == ' ');
    return name;
}

bool import_list_add(struct import_list *list, struct span name)
{
    size_t len = strlen(list->names);
    return len + name.len + 1 < sizeof list->names &&
           text_format(list->names + len, sizeof list->names - len, "%.*s ", (int)name.len,
                       name.data);
}

static bool add_if_leading(void *context, struct sure_import import)
{
    struct import_list *list = context;
    const char *names = list->names;
    while (*names)
        if (span_is(import_list_next(&names), import.name))
            return true;
    return import.is_leading && import_list_add(list, span_of(import.name));
}

struct import_list import_list_read(const char *code)
{
    struct import_list list = {0};
    import_scan(code, add_if_leading, &list);
    return list;
}

bool import_may_move(struct span name, struct strings plain)
{
    for (size_t i = 0; i < plain.count; i++)
        if (span_is(name, plain.items[i]))
            return true;
    return memchr(name.data, '.', name.len);
}

/* Moves *names past `wanted`, if only imports that may move come before it. */
static bool advance_past(const char **names, struct span wanted, struct strings plain)
{
    for (const char *rest = *names; *rest;) {
        struct span name = import_list_next(&rest);
        if (name.len == wanted.len && memcmp(name.data, wanted.data, name.len) == 0) {
            *names = rest;
            return true;
        }
        if (!import_may_move(name, plain))
            break;
    }
    return false;
}

struct import_list import_list_common(const struct import_list *left,
                                      const struct import_list *right, struct strings plain)
{
    struct import_list common = {0};
    const char *others = right->names;
    for (const char *names = left->names; *names;) {
        struct span name = import_list_next(&names);
        if (advance_past(&others, name, plain))
            import_list_add(&common, name);
        else if (!import_may_move(name, plain))
            break;
    }
    return common;
}

bool import_list_serves(const struct import_list *loaded, const struct import_list *program,
                        struct strings plain)
{
    const char *others = program->names;
    for (const char *names = loaded->names; *names;)
        if (!advance_past(&others, import_list_next(&names), plain))
            return false;
    return true;
}
