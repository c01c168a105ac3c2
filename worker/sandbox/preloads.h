/* Chooses which of a launcher's modules are loaded before a job arrives. A set has one bit for
 * each module in the launcher's list. The first module is taken to be imported by the others. */
#pragma once

#include "sandbox/spec.h"

/* Those that the job's code is sure to import, since their memory is charged to it. This reads
 * Python's strings, comments and import statements, and parses nothing else. */
uint64_t preloads_choose(const struct job *job);

/* Gives the sets to keep a sandbox ready with, for jobs like this one: no module, each module, and
 * all of them. Call it with 0, 1 and so on, until it returns false. */
bool preloads_to_warm(const struct job *job, size_t index, uint64_t *set);

struct preload preloads_describe(const struct job *job, uint64_t set);
