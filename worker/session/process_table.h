/* The names of a session's processes, how far each has been read, and the steps that have acted on
 * them. It makes no call and takes no lock. Start with {0}. */
#pragma once

#include "guest/process_frames.h"
#include "job/job.h"

/* Its index is its place in init's table. */
struct process_entry {
    uint64_t serial;      /* 0 if the place is free. */
    char *name, *command; /* Only the start of the second. */
    bool has_terminal, end_was_read;
    uint64_t read_to[STREAM_COUNT];
};

enum { STEP_DIGEST_BYTES = 16 };

/* A step's claim can end with no result, and then only the session knows that it has acted. */
struct done_step {
    char digest[STEP_DIGEST_BYTES];
    uint64_t serial;                               /* Of its process. */
    uint64_t from[STREAM_COUNT], to[STREAM_COUNT]; /* What a read took. */
};

struct process_table {
    struct process_entry entries[PROCESS_PLACES];
    uint64_t last_serial;
    struct buf done_steps; /* The latest. */
};

void process_table_free(struct process_table *table);

/* NULL if there is none of that name. */
struct process_entry *process_table_find(struct process_table *table, const char *name);
/* Where a process of that name may start, given the state of each place: that of its namesake, a
 * free one, or that of one that has ended. NULL if its namesake runs, or all the others do. */
struct process_entry *process_table_choose(struct process_table *table, const char *name,
                                           const struct process_state *states);
/* For the process that this step has started there. */
void process_table_fill(struct process_table *table, struct process_entry *entry,
                        const struct job *start);

/* `done` needs no digest. */
void process_table_note_step(struct process_table *table, const struct job *step,
                             struct done_step done);
bool process_table_find_step(const struct process_table *table, const struct job *step,
                             struct done_step *done);
