/* Fills a struct from libconfig text and the environment, as a table describes it. */
#pragma once

#include "common/arena.h"
#include "common/error.h"
#include "common/name_map.h"

enum setting_type {
    SETTING_BOOL,   /* bool */
    SETTING_COUNT,  /* uint32_t, from min to max */
    SETTING_REAL,   /* double, from min to max */
    SETTING_TEXT,   /* const char * */
    SETTING_CHOICE, /* unsigned: an index into choices */
    SETTING_LIST,   /* struct strings */
    SETTING_GROUP,  /* a struct, described by members */
    SETTING_ROWS,   /* struct rows, each described by members */
};

/* Structs that the operator names, in the order of their first mention. Each begins with `const
 * char *name`. */
struct rows {
    void **items;
    size_t count, capacity;
    struct name_map by_name;
};

/* A table ends with a setting that has no name. */
struct setting {
    const char *name;
    size_t offset;
    enum setting_type type;
    double min, max;
    const char *const *choices; /* Ends with NULL. */
    const struct setting *members;
    size_t row_size;
};

/* Each call overrides only what its source names. Text is kept in the arena. */
struct settings {
    const struct setting *table;
    void *target;
    struct arena *arena;
};

/* An error names `origin` and the line. */
MUST_CHECK bool settings_read(const struct settings *settings, const char *origin, struct span text,
                              struct error *err);

/* Reads PREFIX_SECTION_KEY for each single value. An empty variable counts as unset. */
MUST_CHECK bool settings_read_environment(const struct settings *settings, const char *prefix,
                                          struct error *err);

/* Calls `visit` with the name of each variable that the above reads. */
typedef void visit_variable(void *context, const char *name);
void settings_visit_variables(const struct settings *settings, const char *prefix,
                              visit_variable *visit, void *context);

/* Sets one value, such as "worker.concurrency", from the text of a flag or a variable. */
MUST_CHECK bool settings_set(const struct settings *settings, const char *path, const char *text,
                             struct error *err);

/* NULL if there is no such row. Its time does not depend on the number of rows. */
void *rows_find(const struct rows *rows, const char *name);
