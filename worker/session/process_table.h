/* The names of a session's processes, how far each has been read, and the steps that have acted on
 * them. It makes no call and takes no lock. Start with {0}. */
#pragma once

#include "guest/process_frames.h"
#include "job/job.h"

struct process_reader {
    char *name; /* NULL for the first, and for a free one. */
    uint64_t read_to[STREAM_COUNT];
    bool has_seen_end;
    int64_t used_ms;
    int64_t paced_ms; /* Each small read moves it on. A further one waits for it. */
};

/* Its index is its place in init's table. */
struct process_entry {
    uint64_t serial; /* 0 if the place is free. */
    char *name;
    struct buf description; /* A JSON object: how it was started, as far as a list tells that. */
    int64_t started_ms;
    bool has_terminal, end_was_read;
    uint64_t read_to[STREAM_COUNT]; /* The furthest that any reader has come. */
    struct process_reader *readers; /* PROCESS_READERS of them, numbered as in init. */
};

enum { STEP_DIGEST_BYTES = 16, MAX_DESCRIPTION_BYTES = 12 * 1024 };
/* The reader that a start names. */
enum { STARTING_READER = 1 };

/* A step's claim can end with no result, and then only the session knows that it has acted. */
struct done_step {
    char digest[STEP_DIGEST_BYTES];
    uint64_t serial; /* Of its process. */
    bool has_read;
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
/* The same by its pid, given the state of each place. It finds none that has finished. */
struct process_entry *process_table_find_pid(struct process_table *table, uint64_t pid,
                                             const struct process_state *states);
/* Where a process of that name may start, given the state of each place: that of its namesake, a
 * free one, or that of one that has ended. NULL if its namesake runs, or all the others do. */
struct process_entry *process_table_choose(struct process_table *table, const char *name,
                                           const struct process_state *states);
/* For the process that this step has started there. */
void process_table_fill(struct process_table *table, struct process_entry *entry,
                        const struct job *start, int64_t now_ms);

/* Whether it has ended, and a named reader need wait for no more output. */
bool process_has_finished(const struct process_state *state);
/* The step's reader, which is added if the step attaches it. NULL if there is none. */
struct process_reader *process_entry_reader(struct process_entry *entry,
                                            const struct process_step *step, int64_t now_ms);

/* `done` needs no digest. */
void process_table_note_step(struct process_table *table, const struct job *step,
                             struct done_step done);
/* Gives the latest note of that step. */
bool process_table_find_step(const struct process_table *table, const struct job *step,
                             struct done_step *done);
