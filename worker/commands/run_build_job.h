/* Builds the job that `sandq run` or `sandq session run` sends, from its flags. The functions
 * that take a `job` add fields to an open object. */
#pragma once

#include "client/carried_files.h"
#include "commands/job_flags.h"

struct run_args {
    const char *language, *code, *id, *input;
    struct strings files;
    struct strings operands; /* The program's file, unless there is `code`; then its arguments. */
    bool no_stdin;
    struct job_flags flags;
};

/* clang-format off */
#define PROGRAM_FLAGS(to) \
    {"code", 'c', "CODE", "the program, in place of a file", .text = &(to).code}, \
    {"no-stdin", 'n', NULL, "do not read standard input", .on = &(to).no_stdin}, \
    {"file", 'f', "PATH", "put this file beside the program", .texts = &(to).files}, \
    {"input", 0, "JSON", "the program's INPUT_DATA", .text = &(to).input}, \
    {"id", 0, "ID", "the same id gets the stored result", .text = &(to).id}
/* clang-format on */

/* "-" is standard input. */
MUST_CHECK bool run_read_file(const char *path, struct buf *content, struct error *err);
/* Where a file of this machine goes: the same path if that stays inside, or else its last part. */
const char *run_path_in_sandbox(const char *path);
MUST_CHECK bool run_carry_files(struct strings paths, struct carried_files *carried,
                                struct error *err);

/* The input and the flags' fields. */
MUST_CHECK bool run_job_add_settings(const struct run_args *options, struct buf *job,
                                     struct error *err);
/* Those, the program, its files and standard input. A turn need not name its language. */
MUST_CHECK bool run_job_build(const struct run_args *options, const struct config *config,
                              bool is_turn, struct buf *job, struct error *err);
