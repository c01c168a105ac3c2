/* A session's kernels, each known by the id that the worker gives it. */
#pragma once

#include "guest/init/process.h"
#include "guest/init/watches.h"
#include "guest/save_frames.h"

struct kernel {
    bool is_used; /* Its place is. */
    bool can_save;
    uint64_t id;
    struct process process;
    unsigned long turns;
    bool lost; /* It has died, and no report has said so yet. */
    uint64_t wait_status;
    struct watch dropped[2]; /* Its stdout and stderr, while another is the latest. */
};

/* Start with {0}. It must stay where it is. */
struct kernel_table {
    struct kernel places[MAX_KERNELS];
    struct kernel *latest; /* That of the running turn or the last, or NULL. */
};

/* Gives an id that is new a free place. NULL if there is none. */
struct kernel *kernels_find(struct kernel_table *table, uint64_t id);
bool kernels_have_pid(const struct kernel_table *table, pid_t pid);
/* Reaps children, and notes the end of any of the kernels. */
void kernels_reap(struct kernel_table *table);

/* Before a turn. The others' output is then dropped, and they are the last to die for memory. */
void kernels_make_latest(struct kernel_table *table, struct kernel *kernel);
/* Kills it with its process group, and frees its place. */
void kernels_stop(struct kernel_table *table, struct kernel *kernel);
