/* Finds out when the files of a session last changed, which between turns only a look can tell. */
#pragma once

#include "common/base.h"

/* Sets the latest time at which a file or a folder of the session changed, in nanoseconds of the
 * wall clock. Gives up, and returns false, as soon as `interrupt_fd` is readable. */
bool file_changes_find_latest(int interrupt_fd, uint64_t *latest_ns);
