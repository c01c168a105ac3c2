/* A hash table from names to pointers. It lives in an arena, and nothing is ever removed. */
#pragma once

#include "common/arena.h"

/* Start with {0}, or {.ignores_case = true}. The hash has no secret, so add only names that the
 * operator chose. Any name may be looked up, and by many threads at once. */
struct name_map {
    struct name_map_entry *entries;
    size_t count, capacity;
    bool ignores_case;
};

/* Borrows the name. If the map has it already, changes nothing and returns false. `value` may not
 * be NULL. */
bool name_map_add(struct name_map *map, const char *name, void *value, struct arena *arena);
/* NULL if the map lacks the name. */
void *name_map_find(const struct name_map *map, const char *name);
