#include "common/settings.h"

#include <ctype.h>
#include <libconfig.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/buf.h"
#include "common/suggest.h"

static const char *row_name(const void *row)
{
    return *(const char *const *)row;
}

void *rows_find(const struct rows *rows, const char *name)
{
    for (size_t i = 0; i < rows->count; i++)
        if (strcmp(row_name(rows->items[i]), name) == 0)
            return rows->items[i];
    return NULL;
}

static const struct setting *find_setting(const struct setting *table, const char *name,
                                          struct error *err)
{
    struct suggestion suggestion = {.given = name};
    for (; table->name; table++) {
        if (strcmp(table->name, name) == 0)
            return table;
        suggestion_offer(&suggestion, table->name);
    }
    error_format(err, ERR_INVALID, "unknown setting; did you mean \"%s\"?", suggestion.name);
    return NULL;
}

static bool expected(const struct setting *setting, struct error *err)
{
    static const char *const kinds[] = {
        [SETTING_BOOL] = "true or false",
        [SETTING_COUNT] = "a whole number",
        [SETTING_REAL] = "a number",
        [SETTING_TEXT] = "text in double quotes",
        [SETTING_CHOICE] = "one of",
        [SETTING_LIST] = "a list such as [\"a\", \"b\"]",
        [SETTING_GROUP] = "a group such as { key = value; }",
        [SETTING_ROWS] = "a group such as { name = { key = value; }; }",
    };
    error_format(err, ERR_INVALID, "must be %s", kinds[setting->type]);
    if (setting->max > 0)
        error_suffix(err, " from %.15g to %.15g", setting->min, setting->max);
    for (const char *const *choice = setting->choices; choice && *choice; choice++)
        error_suffix(err, "%s \"%s\"", choice == setting->choices ? "" : ",", *choice);
    return false;
}

static bool store_number(const struct setting *setting, void *slot, double value)
{
    if (!(value >= setting->min && value <= setting->max))
        return false;
    if (setting->type == SETTING_REAL)
        *(double *)slot = value;
    else if (value == floor(value))
        *(uint32_t *)slot = (uint32_t)value;
    else
        return false;
    return true;
}

static bool store_text(const struct setting *setting, void *slot, const char *text,
                       struct arena *arena)
{
    char *end = NULL;
    switch (setting->type) {
    case SETTING_BOOL:
        *(bool *)slot = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
        return *(bool *)slot || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0;
    case SETTING_COUNT:
    case SETTING_REAL:
        return store_number(setting, slot, strtod(text, &end)) && end != text && !*end;
    case SETTING_TEXT:
        *(const char **)slot = arena_copy(arena, span_of(text));
        return true;
    case SETTING_CHOICE:
        for (unsigned i = 0; setting->choices[i]; i++) {
            if (strcasecmp(setting->choices[i], text) == 0) {
                *(unsigned *)slot = i;
                return true;
            }
        }
        return false;
    default:
        return false;
    }
}

static bool store_list(struct strings *list, const config_setting_t *node, struct arena *arena)
{
    if (!config_setting_is_array(node) && !config_setting_is_list(node))
        return false;
    list->count = (size_t)config_setting_length(node);
    list->items = arena_alloc(arena, list->count * sizeof *list->items);
    for (size_t i = 0; i < list->count; i++) {
        const char *item = config_setting_get_string_elem(node, (int)i);
        if (!item)
            return false;
        list->items[i] = arena_copy(arena, span_of(item));
    }
    return true;
}

static bool store_node(const struct setting *setting, void *slot, const config_setting_t *node,
                       struct arena *arena)
{
    switch (setting->type) {
    case SETTING_BOOL:
        *(bool *)slot = config_setting_get_bool(node);
        return config_setting_type(node) == CONFIG_TYPE_BOOL;
    case SETTING_COUNT:
    case SETTING_REAL:
        return config_setting_is_number(node) &&
               store_number(setting, slot, config_setting_get_float(node));
    case SETTING_LIST:
        return store_list(slot, node, arena);
    default:
        return config_setting_type(node) == CONFIG_TYPE_STRING &&
               store_text(setting, slot, config_setting_get_string(node), arena);
    }
}

struct reader {
    const char *origin;
    struct arena *arena;
    struct error *err;
};

static void add_path(struct buf *path, const config_setting_t *node)
{
    if (!config_setting_is_root(config_setting_parent(node))) {
        add_path(path, config_setting_parent(node));
        buf_add_text(path, ".");
    }
    buf_add_text(path, config_setting_name(node));
}

static bool blame(const struct reader *reader, const config_setting_t *node)
{
    AUTO_BUF struct buf path = {.max = KIB};
    add_path(&path, node);
    return error_wrap(reader->err, "%s line %u: %s", reader->origin,
                      config_setting_source_line(node), buf_text(&path));
}

static bool read_group(const struct reader *reader, const struct setting *table, char *target,
                       const config_setting_t *group);

static bool read_rows(const struct reader *reader, const struct setting *setting, struct rows *rows,
                      const config_setting_t *group)
{
    for (int i = 0; i < config_setting_length(group); i++) {
        const config_setting_t *node = config_setting_get_elem(group, (unsigned)i);
        void *row = rows_find(rows, config_setting_name(node));
        if (!config_setting_is_group(node))
            return expected(&(struct setting){.type = SETTING_GROUP}, reader->err) ||
                   blame(reader, node);
        if (!row && rows->count == ARRAY_LEN(rows->items))
            return error_set(reader->err, ERR_INVALID, "more than %zu rows", rows->count) ||
                   blame(reader, node);
        if (!row) {
            row = rows->items[rows->count++] = arena_alloc(reader->arena, setting->row_size);
            *(const char **)row = arena_copy(reader->arena, span_of(config_setting_name(node)));
        }
        if (!read_group(reader, setting->members, row, node))
            return false;
    }
    return true;
}

static bool read_node(const struct reader *reader, const struct setting *setting, void *slot,
                      const config_setting_t *node)
{
    if (setting->type == SETTING_GROUP && config_setting_is_group(node))
        return read_group(reader, setting->members, slot, node);
    if (setting->type == SETTING_ROWS && config_setting_is_group(node))
        return read_rows(reader, setting, slot, node);
    return store_node(setting, slot, node, reader->arena) || expected(setting, reader->err) ||
           blame(reader, node);
}

static bool read_group(const struct reader *reader, const struct setting *table, char *target,
                       const config_setting_t *group)
{
    for (int i = 0; i < config_setting_length(group); i++) {
        const config_setting_t *node = config_setting_get_elem(group, (unsigned)i);
        const struct setting *setting = find_setting(table, config_setting_name(node), reader->err);
        if (!setting)
            return blame(reader, node);
        if (!read_node(reader, setting, target + setting->offset, node))
            return false;
    }
    return true;
}

static bool is_line_comment(const char *at)
{
    return *at == '#' || starts_with(at, "//");
}

/* The length of the string, comment or word at `at`, or 1. An unclosed comment gives 0. */
static size_t token_length(const char *at)
{
    const char *end = at + 1;
    if (is_line_comment(at))
        return strcspn(at, "\n");
    if (starts_with(at, "/*"))
        return (end = strstr(at + 2, "*/")) ? (size_t)(end + 2 - at) : 0;
    if (*at == '"') {
        while (*end && *end != '"')
            end += end[0] == '\\' && end[1] ? 2 : 1;
        end += *end == '"';
    } else if (isalnum((unsigned char)*at)) {
        /* A name may hold hyphens, and digits after one are no number. */
        const char *also = isdigit((unsigned char)*at) ? "_." : "_.-";
        while (isalnum((unsigned char)*end) || (*end && strchr(also, *end)))
            end++;
    }
    return (size_t)(end - at);
}

/* Finds what libconfig would misread without a word. */
static bool check_traps(const char *origin, const char *text, struct error *err)
{
    int line = 1;
    while (*text) {
        size_t len = token_length(text);
        const char *problem = NULL;
        if (len == 0)
            problem = "this comment is never closed";
        else if (isdigit((unsigned char)*text) && strtod(text, NULL) > INT32_MAX)
            problem = "this number is too large";
        else if (is_line_comment(text) && strcspn(text, "\r") + 1 < len)
            problem = "a lone CR does not end this comment; save the file with LF or CRLF";
        else if (starts_with(text, "@include"))
            problem = "@include is not supported; keep the settings in one file";
        if (problem)
            return error_set(err, ERR_INVALID, "%s line %d: %s", origin, line, problem);
        while (len--)
            line += *text++ == '\n';
    }
    return true;
}

bool settings_read(const struct settings *settings, const char *origin, struct span text,
                   struct error *err)
{
    if (memchr(text.data, '\0', text.len))
        return error_set(err, ERR_INVALID, "%s is not UTF-8 text; save it as UTF-8", origin);
    /* libconfig refuses a BOM, and a last comment with no line end. */
    AUTO_BUF struct buf source = {.max = text.len + 1};
    buf_add_span(&source, span_without_bom(text));
    buf_add_text(&source, "\n");
    if (!check_traps(origin, buf_text(&source), err))
        return false;

    __attribute__((cleanup(config_destroy))) config_t parsed;
    config_init(&parsed);
    config_set_auto_convert(&parsed, true);
    if (!config_read_string(&parsed, buf_text(&source)))
        return error_set(err, ERR_INVALID, "%s line %d: %s", origin, config_error_line(&parsed),
                         config_error_text(&parsed));
    struct reader reader = {origin, settings->arena, err};
    return read_group(&reader, settings->table, settings->target, config_root_setting(&parsed));
}

static void variable_name(char *out, size_t size, const char *prefix, const char *name)
{
    text_format(out, size, "%s_%s", prefix, name);
    for (; *out; out++)
        *out = (char)(*out == '-' ? '_' : toupper((unsigned char)*out));
}

static bool read_rows_environment(const struct settings *settings, const struct rows *rows,
                                  const char *prefix, struct error *err)
{
    for (size_t i = 0; i < rows->count; i++) {
        char name[256];
        variable_name(name, sizeof name, prefix, row_name(rows->items[i]));
        struct settings row = {settings->table, rows->items[i], settings->arena};
        if (!settings_read_environment(&row, name, err))
            return false;
    }
    return true;
}

bool settings_read_environment(const struct settings *settings, const char *prefix,
                               struct error *err)
{
    bool ok = true;
    for (const struct setting *setting = settings->table; ok && setting->name; setting++) {
        char name[256];
        variable_name(name, sizeof name, prefix, setting->name);
        void *slot = (char *)settings->target + setting->offset;
        struct settings inner = {setting->members, slot, settings->arena};
        const char *text = getenv(name);
        if (setting->type == SETTING_GROUP)
            ok = settings_read_environment(&inner, name, err);
        else if (setting->type == SETTING_ROWS)
            ok = read_rows_environment(&inner, slot, name, err);
        else if (text && *text && setting->type == SETTING_LIST)
            ok = error_set(err, ERR_INVALID, "%s: a list can be set only in the file", name);
        else if (text && *text && !store_text(setting, slot, text, settings->arena))
            ok = expected(setting, err) || error_wrap(err, "%s", name);
    }
    return ok;
}

void settings_visit_variables(const struct settings *settings, const char *prefix,
                              visit_variable *visit, void *context)
{
    for (const struct setting *setting = settings->table; setting->name; setting++) {
        char name[256];
        variable_name(name, sizeof name, prefix, setting->name);
        void *slot = (char *)settings->target + setting->offset;
        struct settings inner = {.table = setting->members, .target = slot};
        if (setting->type == SETTING_GROUP) {
            settings_visit_variables(&inner, name, visit, context);
        } else if (setting->type == SETTING_ROWS) {
            const struct rows *rows = slot;
            for (size_t i = 0; i < rows->count; i++) {
                char row_prefix[256];
                variable_name(row_prefix, sizeof row_prefix, name, row_name(rows->items[i]));
                inner.target = rows->items[i];
                settings_visit_variables(&inner, row_prefix, visit, context);
            }
        } else {
            visit(context, name);
        }
    }
}

bool settings_set(const struct settings *settings, const char *path, const char *text,
                  struct error *err)
{
    const char *dot = strchrnul(path, '.');
    const char *name = arena_copy(settings->arena, (struct span){path, (size_t)(dot - path)});
    const struct setting *setting = find_setting(settings->table, name, err);
    if (!setting)
        return false;
    void *slot = (char *)settings->target + setting->offset;
    if (*dot && setting->type == SETTING_GROUP)
        return settings_set(&(struct settings){setting->members, slot, settings->arena}, dot + 1,
                            text, err);
    return store_text(setting, slot, text, settings->arena) || expected(setting, err);
}
