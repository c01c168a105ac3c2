/* Watches a session's processes between steps. It tells the worker what CPU time and memory they
 * use and when they change files, and stops them when they outgrow the memory that the worker has
 * set aside. */
#pragma once

#include "guest/init/init.h"

struct idle_watch {
    struct init *init;
    int64_t cpu_before_us;
    uint64_t allowed_mb;
    bool stopped;
    int64_t sample_at_ms, reported_ms;
    uint64_t memory_read_at_cpu_us, reported_cpu_us, reported_mb;
    uint64_t files_changed_ns, files_read_at_cpu_us;
    int64_t read_files_from_ms;
};

struct idle_watch idle_watch_start(struct init *init);

/* Takes a sample if one is due. Returns the milliseconds until the next. */
int idle_watch_sample(struct idle_watch *watch);
/* Lets the processes go on, until they hold more than `mb`. */
void idle_watch_allow(struct idle_watch *watch, uint64_t mb);

/* Each sends FRAME_USAGE, without a flush. The second is for the end of a step that had the whole
 * memory limit, and allows what the session holds now, with the margin. */
void idle_watch_report(struct idle_watch *watch);
void idle_watch_restart(struct idle_watch *watch);
