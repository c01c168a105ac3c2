#include "common/name_map.h"

#include <ctype.h>
#include <string.h>

enum { FIRST_CAPACITY = 16 };

struct name_map_entry {
    const char *name; /* NULL if the entry is free. */
    void *value;
};

/* FNV-1a. Its low bits are the weakest, so the high ones are folded into them. */
static size_t hash(const struct name_map *map, const char *name)
{
    uint64_t state = 0xcbf29ce484222325;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        state = (state ^ (uint64_t)(map->ignores_case ? tolower(*at) : *at)) * 0x100000001b3;
    return (size_t)(state ^ state >> 32);
}

static bool names_equal(const struct name_map *map, const char *left, const char *right)
{
    if (map->ignores_case)
        return strcasecmp(left, right) == 0;
    return strcmp(left, right) == 0;
}

/* The entry with that name, or the free one where it belongs. At least half are free. */
static struct name_map_entry *entry_for(const struct name_map *map, const char *name)
{
    size_t index = hash(map, name) % map->capacity;
    while (map->entries[index].name && !names_equal(map, map->entries[index].name, name))
        index = (index + 1) % map->capacity;
    return &map->entries[index];
}

/* The old entries stay in the arena. Together they take less than the new ones. */
static void grow(struct name_map *map, struct arena *arena)
{
    struct name_map old = *map;
    map->capacity = MAX(2 * old.capacity, FIRST_CAPACITY);
    map->entries = arena_alloc(arena, map->capacity * sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].name)
            *entry_for(map, old.entries[i].name) = old.entries[i];
}

bool name_map_add(struct name_map *map, const char *name, void *value, struct arena *arena)
{
    if (map->count >= map->capacity / 2)
        grow(map, arena);
    struct name_map_entry *entry = entry_for(map, name);
    if (entry->name)
        return false;
    *entry = (struct name_map_entry){.name = name, .value = value};
    map->count++;
    return true;
}

void *name_map_find(const struct name_map *map, const char *name)
{
    return map->capacity ? entry_for(map, name)->value : NULL;
}
