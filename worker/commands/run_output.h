/* Sends the job of `sandq run` or of a session's turn, and shows its output as if the program ran
 * here. */
#pragma once

#include "client/job_sender.h"
#include "commands/interrupts.h"

/* The code for a job that did not run, as with `docker run`. */
enum { EXIT_NOT_RUN = 125 };

struct output_options {
    bool json, no_stream;
    bool shows_warnings;             /* Of a compiler that succeeded. */
    const char *save;                /* A folder for the result's files, or NULL. */
    int interrupts;                  /* From interrupts_open, and the sender's `cancel_fd`. */
    struct output_listener observer; /* Sees each piece before it is shown. May be all zeros. */
};

/* clang-format off */
#define OUTPUT_FLAGS(to) \
    {"json", 0, NULL, "print the whole result as JSON", .on = &(to).json}, \
    {"no-stream", 0, NULL, "print the output only at the end", .on = &(to).no_stream}, \
    {"save", 0, "FOLDER", "write the files that it made there", .text = &(to).save}
/* clang-format on */

/* Writes the program's streams, and then what went wrong or was cut. Returns the exit code.
 * It defers interrupts from then on.
 * `job` and `result` are as for job_sender_send. */
int run_and_show(struct job_sender *sender, struct buf *job,
                 const struct output_options *output_options, struct received_result *result);

/* Says what the results of steps have told of their session since the last call. */
void print_session_notes(struct job_sender *sender);
