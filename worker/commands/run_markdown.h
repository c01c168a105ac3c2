/* `sandq run --markdown`. */
#pragma once

#include "commands/run_job.h"
#include "commands/run_result.h"

/* Runs each block as a job, with the files of those before it, until one fails. Returns the
 * exit code. */
int run_markdown(const char *path, const struct config *config, struct courier *courier,
                 const struct run_options *options, const struct manner *manner);
