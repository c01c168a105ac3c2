#include "session/interpreters.h"

#include <stdlib.h>
#include <string.h>

#include "common/thread.h"

struct interpreter *interpreters_find(struct interpreter_table *table, const char *name)
{
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(table->items[i].name, name) == 0)
            return &table->items[i];
    return NULL;
}

struct interpreter *interpreters_add(struct interpreter_table *table, struct interpreter model)
{
    HOLD(&table->mutex);
    if (table->count == MAX_KERNELS)
        return NULL;
    model.id = table->next_id++;
    model.name = must_strdup(model.name);
    model.cwd = model.cwd ? must_strdup(model.cwd) : NULL;
    table->items[table->count] = model;
    return &table->items[table->count++];
}

static void free_texts(struct interpreter *interpreter)
{
    free((void *)interpreter->name);
    free((void *)interpreter->cwd);
}

void interpreters_remove(struct interpreter_table *table, struct interpreter *interpreter)
{
    HOLD(&table->mutex);
    free_texts(interpreter);
    const struct interpreter *last = &table->items[--table->count];
    memmove(interpreter, interpreter + 1, (size_t)(last - interpreter) * sizeof *interpreter);
}

void interpreters_set_turns(struct interpreter_table *table, struct interpreter *interpreter,
                            uint64_t turns)
{
    HOLD(&table->mutex);
    interpreter->turns = turns;
}

struct interpreter_copies interpreters_copy(struct interpreter_table *table, struct arena *arena)
{
    HOLD(&table->mutex);
    struct interpreter_copies copies = {
        .items = arena_alloc(arena, table->count * sizeof *copies.items), .count = table->count};
    for (size_t i = 0; i < table->count; i++) {
        struct interpreter *copy = &copies.items[i];
        *copy = table->items[i];
        copy->name = arena_copy(arena, span_of(copy->name));
        copy->cwd = copy->cwd ? arena_copy(arena, span_of(copy->cwd)) : NULL;
    }
    return copies;
}

void interpreters_free(struct interpreter_table *table)
{
    while (table->count)
        free_texts(&table->items[--table->count]);
}

uint32_t interpreters_count_threads(const struct interpreter_table *table)
{
    uint32_t threads = 0;
    for (size_t i = 1; i < table->count; i++) {
        const struct language *language = table->items[i].language;
        threads += 1 + language->threads + (language->launcher ? language->launcher->threads : 0);
    }
    return threads;
}

bool language_has_built_in_kernel(const struct language *language)
{
    for (size_t i = 0; i < language->kernel.count; i++)
        if (starts_with(language->kernel.items[i], GUEST_FOLDER "/"))
            return true;
    return false;
}
