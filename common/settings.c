#include "common/settings.h"

#include <ctype.h>
#include <libconfig.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings_text.h"
#include "common/suggest.h"

enum { VARIABLE_NAME_SIZE = 256 };

static const char *row_name(const void *row)
{
    return *(const char *const *)row;
}

void *rows_find(const struct rows *rows, const char *name)
{
    return name_map_find(&rows->by_name, name);
}

static const struct setting *find_setting(const struct setting *table, const char *name,
                                          struct error *err)
{
    for (const struct setting *setting = table; setting->name; setting++)
        if (strcmp(setting->name, name) == 0)
            return setting;
    struct suggestion suggestion = {.given = name};
    for (const struct setting *setting = table; setting->name; setting++)
        suggestion_offer(&suggestion, setting->name);
    error_format(err, ERR_INVALID, "unknown setting; did you mean \"%s\"?", suggestion.name);
    return NULL;
}

static bool fail_expecting(const struct setting *setting, struct error *err)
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

struct file_reader {
    const char *origin;
    struct arena *arena;
    struct error *err;
};

static bool is_more_rows(const config_setting_t *node)
{
    return config_setting_is_list(node) && span_is(span_of(config_setting_name(node)), MORE_ROWS);
}

/* Leaves out MORE_ROWS and its nameless groups, which the operator did not write. */
static void add_path(struct buf *path, const config_setting_t *node)
{
    if (config_setting_is_root(node))
        return;
    add_path(path, config_setting_parent(node));
    if (config_setting_name(node) && !is_more_rows(node))
        buf_printf(path, "%s%s", path->len ? "." : "", config_setting_name(node));
}

/* Puts the file, the line and the path of the node before the error. */
static bool fail_at(const struct file_reader *reader, const config_setting_t *node)
{
    AUTO_BUF struct buf path = {.max = KIB};
    add_path(&path, node);
    return error_wrap(reader->err, "%s line %u: %s", reader->origin,
                      config_setting_source_line(node), buf_text(&path));
}

static bool read_group(const struct file_reader *reader, const struct setting *table, char *target,
                       const config_setting_t *group);

/* One section of one file. */
struct rows_reader {
    const struct file_reader *file;
    const struct setting *setting;
    struct rows *rows;
    struct name_map seen; /* An earlier file may name a row too, but this one only once. */
    struct arena scratch;
};

static void *add_row(struct rows *rows, const char *name, size_t row_size, struct arena *arena)
{
    if (rows->count == rows->capacity) {
        rows->capacity = MAX(2 * rows->capacity, 16);
        void **items = arena_alloc(arena, rows->capacity * sizeof *items);
        for (size_t i = 0; i < rows->count; i++)
            items[i] = rows->items[i];
        rows->items = items;
    }
    void *row = arena_alloc(arena, row_size);
    *(const char **)row = arena_copy(arena, span_of(name));
    rows->items[rows->count++] = row;
    name_map_add(&rows->by_name, row_name(row), row, arena);
    return row;
}

static bool read_row(struct rows_reader *reader, const config_setting_t *node)
{
    const struct file_reader *file = reader->file;
    const char *name = config_setting_name(node);
    if (!name || !config_setting_is_group(node)) {
        fail_expecting(&(struct setting){.type = SETTING_GROUP}, file->err);
        return fail_at(file, node);
    }
    void *row = rows_find(reader->rows, name);
    if (!row)
        row = add_row(reader->rows, name, reader->setting->row_size, file->arena);
    /* In libconfig's own words, since it finds those among a section's first rows. */
    if (!name_map_add(&reader->seen, name, row, &reader->scratch))
        return error_set(file->err, ERR_INVALID, "%s line %u: duplicate setting name", file->origin,
                         config_setting_source_line(node));
    return read_group(file, reader->setting->members, row, node);
}

/* `parent` is a section, its MORE_ROWS, or one of the nameless groups in that. */
static bool read_rows_in(struct rows_reader *reader, const config_setting_t *parent)
{
    for (int i = 0; i < config_setting_length(parent); i++) {
        const config_setting_t *node = config_setting_get_elem(parent, (unsigned)i);
        bool holds_rows =
            is_more_rows(node) || (is_more_rows(parent) && config_setting_is_group(node));
        bool ok = false;
        if (holds_rows)
            ok = read_rows_in(reader, node);
        else
            ok = read_row(reader, node);
        if (!ok)
            return false;
    }
    return true;
}

static bool read_rows(const struct file_reader *file, const struct setting *setting,
                      struct rows *rows, const config_setting_t *section)
{
    struct rows_reader reader = {.file = file, .setting = setting, .rows = rows};
    bool ok = read_rows_in(&reader, section);
    arena_free(&reader.scratch);
    return ok;
}

static bool read_node(const struct file_reader *reader, const struct setting *setting, void *slot,
                      const config_setting_t *node)
{
    if (setting->type == SETTING_GROUP && config_setting_is_group(node))
        return read_group(reader, setting->members, slot, node);
    if (setting->type == SETTING_ROWS && config_setting_is_group(node))
        return read_rows(reader, setting, slot, node);
    if (store_node(setting, slot, node, reader->arena))
        return true;
    fail_expecting(setting, reader->err);
    return fail_at(reader, node);
}

static bool read_group(const struct file_reader *reader, const struct setting *table, char *target,
                       const config_setting_t *group)
{
    for (int i = 0; i < config_setting_length(group); i++) {
        const config_setting_t *node = config_setting_get_elem(group, (unsigned)i);
        const struct setting *setting = find_setting(table, config_setting_name(node), reader->err);
        if (!setting)
            return fail_at(reader, node);
        if (!read_node(reader, setting, target + setting->offset, node))
            return false;
    }
    return true;
}

bool settings_read(const struct settings *settings, const char *origin, struct span text,
                   struct error *err)
{
    AUTO_BUF struct buf source = {0};
    if (!settings_text_prepare(origin, text, &source, err))
        return false;

    __attribute__((cleanup(config_destroy))) config_t parsed;
    config_init(&parsed);
    config_set_auto_convert(&parsed, true);
    if (!config_read_string(&parsed, buf_text(&source)))
        return error_set(err, ERR_INVALID, "%s line %d: %s", origin, config_error_line(&parsed),
                         config_error_text(&parsed));
    struct file_reader reader = {.origin = origin, .arena = settings->arena, .err = err};
    return read_group(&reader, settings->table, settings->target, config_root_setting(&parsed));
}

static void variable_name(char *out, size_t size, const char *prefix, const char *name)
{
    text_format(out, size, "%s_%s", prefix, name);
    for (; *out; out++)
        *out = (char)(*out == '-' ? '_' : toupper((unsigned char)*out));
}

/* A setting that holds a value, and the name of the variable that stands for it. */
struct variable {
    const char *name;
    const struct setting *setting;
    void *slot;
};

/* Returns false to end the walk. */
typedef bool variable_action(void *context, const struct variable *variable);

static bool walk_variables(const struct setting *table, char *target, const char *prefix,
                           variable_action *action, void *context);

static bool walk_variable(const struct variable *at, variable_action *action, void *context)
{
    if (at->setting->type == SETTING_GROUP)
        return walk_variables(at->setting->members, at->slot, at->name, action, context);
    if (at->setting->type != SETTING_ROWS)
        return action(context, at);
    const struct rows *rows = at->slot;
    for (size_t i = 0; i < rows->count; i++) {
        char prefix[VARIABLE_NAME_SIZE];
        variable_name(prefix, sizeof prefix, at->name, row_name(rows->items[i]));
        if (!walk_variables(at->setting->members, rows->items[i], prefix, action, context))
            return false;
    }
    return true;
}

static bool walk_variables(const struct setting *table, char *target, const char *prefix,
                           variable_action *action, void *context)
{
    for (const struct setting *setting = table; setting->name; setting++) {
        char name[VARIABLE_NAME_SIZE];
        variable_name(name, sizeof name, prefix, setting->name);
        struct variable variable = {
            .name = name, .setting = setting, .slot = target + setting->offset};
        if (!walk_variable(&variable, action, context))
            return false;
    }
    return true;
}

struct environment_reader {
    struct name_map values;
    struct arena *arena;
    struct error *err;
};

static bool read_variable(void *context, const struct variable *variable)
{
    const struct environment_reader *reader = context;
    const char *text = name_map_find(&reader->values, variable->name);
    if (!is_set(text))
        return true;
    if (variable->setting->type == SETTING_LIST)
        return error_set(reader->err, ERR_INVALID, "%s: a list can be set only in the file",
                         variable->name);
    if (store_text(variable->setting, variable->slot, text, reader->arena))
        return true;
    fail_expecting(variable->setting, reader->err);
    return error_wrap(reader->err, "%s", variable->name);
}

bool settings_read_environment(const struct settings *settings, const char *prefix,
                               struct error *err)
{
    /* Each row may have a variable, and getenv would search them all for each key of each row. */
    AUTO_ARENA struct arena scratch = {0};
    struct environment_reader reader = {.arena = settings->arena, .err = err};
    for (char **entry = environ; entry && *entry; entry++) {
        char *equals = strchr(*entry, '=');
        if (!equals || !starts_with(*entry, prefix))
            continue;
        struct span name = {*entry, (size_t)(equals - *entry)};
        name_map_add(&reader.values, arena_copy(&scratch, name), equals + 1, &scratch);
    }
    return walk_variables(settings->table, settings->target, prefix, read_variable, &reader);
}

struct name_visitor {
    visit_variable *visit;
    void *context;
};

static bool visit_name(void *context, const struct variable *variable)
{
    const struct name_visitor *visitor = context;
    visitor->visit(visitor->context, variable->name);
    return true;
}

void settings_visit_variables(const struct settings *settings, const char *prefix,
                              visit_variable *visit, void *context)
{
    struct name_visitor visitor = {.visit = visit, .context = context};
    walk_variables(settings->table, settings->target, prefix, visit_name, &visitor);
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
    if (*dot && setting->type == SETTING_GROUP) {
        struct settings group = {
            .table = setting->members, .target = slot, .arena = settings->arena};
        return settings_set(&group, dot + 1, text, err);
    }
    if (store_text(setting, slot, text, settings->arena))
        return true;
    return fail_expecting(setting, err);
}
