/* Tells which step started a process, however often that has forked or left its group since. The
 * mark is its limit on file locks, which every child inherits and Linux does not apply. */
#pragma once

#include <sys/types.h>

#include "common/base.h"

/* For a new process. `serial` is above 0. */
void lineage_mark_self(uint64_t serial);
/* The serial that it has inherited. 0 if it has none, or if the runtime does not say. */
uint64_t lineage_of(pid_t pid);
