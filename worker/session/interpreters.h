/* The interpreters that a session has. init runs a kernel for each, and knows it by its id. Only
 * whoever has acquired the session changes the table, and may keep a pointer into it until then.
 * Anyone else takes a copy. */
#pragma once

#include <pthread.h>

#include "config/config.h"
#include "guest/save_frames.h"

/* That of the interpreter that a session starts with, which never leaves the table. */
enum { OWN_INTERPRETER_ID = 0 };

struct interpreter {
    uint64_t id;
    const char *name;
    const struct language *language;
    const char *cwd; /* Where it starts. NULL for a default one, which takes the working folder. */
    uint64_t turns;
    _Atomic bool has_untold_loss; /* Only a cancelled turn's result has said that it died. */
};

/* Start with the mutex set. The session's own is first, and the rest follow by age. */
struct interpreter_table {
    pthread_mutex_t mutex;
    struct interpreter items[MAX_KERNELS];
    size_t count;
    uint64_t next_id;
};

struct interpreter_copies {
    struct interpreter *items;
    size_t count;
};

/* NULL if there is none. */
struct interpreter *interpreters_find(struct interpreter_table *table, const char *name);
/* It copies the texts, and chooses the id. NULL if the table is full. */
struct interpreter *interpreters_add(struct interpreter_table *table, struct interpreter model);
void interpreters_remove(struct interpreter_table *table, struct interpreter *interpreter);
void interpreters_set_turns(struct interpreter_table *table, struct interpreter *interpreter,
                            uint64_t turns);
struct interpreter_copies interpreters_copy(struct interpreter_table *table, struct arena *arena);
void interpreters_free(struct interpreter_table *table);

/* The processes and threads that all but the session's own need for themselves. */
uint32_t interpreters_count_threads(const struct interpreter_table *table);

/* Only sandq's own kernels save their state, and take a turn's variables. */
bool language_has_built_in_kernel(const struct language *language);
