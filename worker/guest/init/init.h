/* All that init keeps. */
#pragma once

#include "guest/cgroup.h"
#include "guest/init/frame_stream.h"
#include "guest/init/input_files.h"
#include "guest/init/launcher.h"
#include "guest/init/proxy.h"

struct init {
    struct link link;
    struct input_files input;
    struct launcher_state launcher;
    struct proxy proxy;
    struct cgroup cgroup;
    int child_exits; /* A signalfd for SIGCHLD. */
    unsigned host_cpus;
    double cpus; /* The most that a job can use: its quota, or all of the host's. */
};

/* One FRAME_RUN, and what init will say of it. */
struct run {
    struct run_request request;
    struct span fields;
    struct run_report report;
};

/* Copies the frame's fields into `fields`, since the link reads on during the errand. */
MUST_CHECK bool run_take(struct run *run, struct frame *frame, struct buf *fields,
                         struct error *err);
/* Ends the errand, so that the worker gets all that was sent for it. */
void run_report(struct init *init, const struct run *run);
