/* init's side of guest/stdout_buffer.h. It trusts nothing in the buffer. */
#pragma once

#include "common/base.h"
#include "guest/stdout_buffer.h"

/* Start with zeros. */
struct stdout_reader {
    int kernel_place;
    struct stdout_buffer *shared; /* NULL until the program has made one. */
    uint32_t filled;              /* When it was last held. */
    bool has_offset;
    uint64_t pipe_offset; /* Bytes of the pipe that did not come from the buffer, by then. */
};

/* False if there is no buffer, or the program is emptying it. Otherwise read the pipe dry, since
 * all in it was printed earlier, and then call stdout_reader_take. */
MUST_CHECK bool stdout_reader_hold(struct stdout_reader *reader);
/* Returns a copy of the finished lines, which is valid until the next call, and lets the buffer go.
 * `pipe_bytes` is all that has been read from the pipe. */
struct span stdout_reader_take(struct stdout_reader *reader, uint64_t pipe_bytes);
/* The same for a program that was killed while it held the buffer. */
struct span stdout_reader_take_from_dead(struct stdout_reader *reader, uint64_t pipe_bytes);

void stdout_reader_close(struct stdout_reader *reader);
