#pragma once

#include "guest/cgroup.h"
#include "guest/init/launcher.h"
#include "guest/init/link.h"
#include "guest/init/stage.h"

struct init {
    struct link link;
    struct stage stage;
    struct launcher launcher;
    struct cgroup cgroup;
    int child_exits; /* A signalfd for SIGCHLD. */
};

/* Runs one program to its end, sending its output, and ends every process that it started.
 * Fills `report` unless it fails. */
MUST_CHECK bool run_program(struct init *init, const struct run_request *request,
                            struct span fields, struct run_report *report, struct error *err);
