/* Writes the lines of JSON with which POST /execute tells of a turn. */
#pragma once

#include "gateway/api/cells.h"

#define E2B_KEEP_ALIVE_LINE "{\"type\":\"keepalive\"}\n"

struct e2b_line_sink {
    void (*send)(void *context, struct span line);
    void *context;
};

void e2b_send_output(struct e2b_line_sink sink, int stream, struct span text);
/* A line of stderr for each thing that the turn or its session has lost. `is_cut` is by stream. */
void e2b_send_notes(struct e2b_line_sink sink, const struct result_view *turn,
                    const bool is_cut[STREAM_COUNT]);

/* Whether the result tells of the code. Otherwise it tells of the request, a cancel or a fault. */
bool e2b_is_outcome_of_code(const struct result_view *turn);
/* Each ends the execution. The first is for such an outcome: its count, results and error. */
void e2b_send_outcome(struct e2b_line_sink sink, const struct result_view *turn);
void e2b_send_fault(struct e2b_line_sink sink, const char *message);
