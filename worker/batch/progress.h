/* Counts a batch's results, and shows its progress bar and its summary on standard error. */
#pragma once

#include "job/result_view.h"

struct batch_tally {
    uint64_t read, answered, written;
    uint64_t bytes_read;
    bool read_all;
    bool mid_line; /* The output stands in the middle of a result. */
    /* The rest counts results as they are written. */
    uint64_t statuses[STATUS_COUNT];
    uint64_t stored, graded, passed;
};

/* Counts a result that was written. */
void batch_tally_add(struct batch_tally *tally, const struct result_view *result);

struct progress {
    bool on_terminal, shares_terminal, drawn;
    uint64_t input_bytes; /* 0 if the input is no file. */
    int64_t began_ms, drawn_ms;
    uint64_t drawn_answered;
    double recent_jobs, recent_s; /* Both decay, so that a resumed batch's quick start does too. */
};

struct progress progress_begin(int input, int output);
/* Draws the bar a few times a second, and only on a terminal. */
void progress_update(struct progress *progress, const struct batch_tally *tally);
/* Call before writing a result. */
void progress_before_output(struct progress *progress);
/* Removes the bar, and prints the summary. */
void progress_end(struct progress *progress, const struct batch_tally *tally);
