/* The state that init keeps for as long as its container lives. */
#pragma once

#include "guest/cgroup.h"
#include "guest/init/frame_stream.h"
#include "guest/init/input_files.h"
#include "guest/init/launcher.h"
#include "guest/init/proxy_port.h"
#include "guest/init/run.h"

struct init {
    struct frame_stream worker; /* The attach stream, whose other end the worker has. */
    struct input_files input;
    struct launcher_state launcher;
    struct proxy proxy;
    struct cgroup cgroup;
    int child_exits; /* A signalfd for SIGCHLD. */
    unsigned host_cpus;
    double cpus; /* The most that a job can use: its quota, or all of the host's. */
};
