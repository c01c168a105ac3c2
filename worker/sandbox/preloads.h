/* Chooses which of the modules in a launcher's `preload` setting are loaded before a job arrives.
 * The first of them is taken to be imported by the others. */
#pragma once

#include "sandbox/spec.h"

/* Those that the job's code is sure to import, since their memory is charged to it. */
struct preload preloads_choose(const struct job *job);

/* Gives those to keep a sandbox ready with, for jobs like this one: no module, each module, and
 * all of them. Call it with 0, 1 and so on, until it returns false. */
bool preloads_to_warm(const struct job *job, size_t index, struct preload *preload);
