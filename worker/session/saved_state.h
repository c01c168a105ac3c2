/* What a save and a load of a session's variables share: the start of the bytes, and the reading of
 * a kernel's report. */
#pragma once

#include "guest/save_frames.h"
#include "session/variables.h"

/* The last character is the format's version, the kernels' part included. */
#define SAVED_STATE_MARK "sandq-v2"
/* A shell's state is a script, which a load holds in memory and runs as a turn. */
#define MAX_SHELL_STATE_BYTES (16 * MIB)

/* The first field of a report with that tag, or NULL. */
const char *kernel_report_find(struct span fields, enum report_tag tag);
/* Fails with ERR_NO_MEMORY or ERR_INVALID, and the kernel's reason, unless it is done. */
MUST_CHECK bool kernel_report_check(struct span fields, struct strings secrets, struct error *err);
/* Adds its names, and its count of work, to those that `report` has. */
void kernel_report_add_names(struct span fields, const struct interpreter *interpreter,
                             struct strings secrets, struct variables_report *report);
