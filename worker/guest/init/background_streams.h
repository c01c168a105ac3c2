/* The streams of a process that a step has started. None ever blocks init, and output blocks
 * the process only for a named reader. Each must stay where it is while it is open. */
#pragma once

#include "common/buf.h"
#include "guest/init/alarm.h"
#include "guest/output_holds.h"

struct background_output {
    struct watch watch; /* Its descriptor is -1 once the stream has ended. */
    struct output_ring ring;
    struct output_holds holds;
    struct alarm retry;               /* Set while it takes nothing, for lack of room. */
    void (*on_change)(void *context); /* More has come, or the end. */
    void *context;
};

/* Takes the descriptor over, which may be -1. Set the ring's capacity and the callback first. */
void background_output_open(struct background_output *output, int fd);
/* As output_holds_set. Does nothing for reader 0. */
void background_output_hold(struct background_output *output, size_t reader, uint64_t from);
/* Nothing that was read so far holds it up any more. */
void background_output_release(struct background_output *output);
/* Takes what is there now, as far as there is room, since its writer has ended. */
void background_output_drain(struct background_output *output);
void background_output_free(struct background_output *output);

struct background_input {
    struct watch watch; /* Its descriptor is -1 once it is closed. */
    struct buf backlog;
    size_t sent; /* Of the backlog. */
    bool is_terminal, ends_after_backlog, is_in_line;
};

/* Takes the descriptor over. */
void background_input_open(struct background_input *input, int fd, bool is_terminal);
/* False if nobody can read it any more. The caller bounds the backlog. */
MUST_CHECK bool background_input_add(struct background_input *input, struct span bytes);
/* A terminal gets Ctrl-D, and stays open. */
void background_input_end(struct background_input *input);
size_t background_input_backlog(const struct background_input *input);
void background_input_close(struct background_input *input);
