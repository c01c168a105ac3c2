/* Watches a session's processes between steps. It tells the worker what CPU time and memory they
 * use and when they change files, and stops them when they outgrow the memory that the worker has
 * set aside. */
#pragma once

#include "guest/init/init.h"

struct idle_watch {
    struct init *init;
    int64_t cpu_before_us;
    uint64_t allowed_mb;
    bool stopped, is_suspended;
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

/* For a save, which may take memory up to the limit, and watches that by itself. */
void idle_watch_suspend(struct idle_watch *watch, bool is_suspended);
/* The session's CPU time so far, and a way to take some off it. */
int64_t idle_watch_cpu_us(const struct idle_watch *watch);
void idle_watch_excuse(struct idle_watch *watch, int64_t cpu_us);

/* Each sends FRAME_USAGE, without a flush. The second is for the end of a step that had the whole
 * memory limit, and allows what the session holds now, with the margin. */
void idle_watch_report(struct idle_watch *watch);
void idle_watch_restart(struct idle_watch *watch);
