/* Builds the job that `sandq run` sends, from its flags. */
#pragma once

#include "commands/command.h"

struct run_options {
    const char *language, *code, *id, *tenant, *user, *agent, *image, *input;
    const char *timeout_ms, *memory_mb, *cpus;
    struct strings env, files;
    struct strings operands; /* The program's file, unless there is `code`; then its arguments. */
    bool fresh, no_stdin;
};

/* Reads the files that the options name, and standard input. */
MUST_CHECK bool run_job_build(const struct run_options *options, const struct config *config,
                              struct buf *job, struct error *err);
