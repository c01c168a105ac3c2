/* Output that a Python program has printed and not yet written to its pipe. It lies in shared
 * memory, so that init can send it while the program runs, and after the program is killed. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The System V key under which the program makes it. Unlike a file, a segment cannot shrink while
 * init has it mapped. */
enum { STDOUT_BUFFER_KEY = 0x73616e64, STDOUT_BUFFER_BYTES = 32 * 1024 };

/* Each of a session's kernels needs its own, so this variable, if set, is added to the key. */
#define KERNEL_PLACE_VARIABLE "SANDQ_KERNEL_PLACE"

enum buffer_holder { HELD_BY_NOBODY, HELD_BY_PROGRAM, HELD_BY_INIT };

/* The program appends and raises `filled` at any time. All else is for the holder to change. */
struct stdout_buffer {
    _Atomic uint32_t holder; /* enum buffer_holder */
    _Atomic uint32_t filled;
    _Atomic uint32_t taken; /* The bytes before this have gone to the pipe or to init. */
    _Atomic uint64_t piped; /* All that has ever gone from here to the pipe. */
    char bytes[STDOUT_BUFFER_BYTES];
};

static inline _Bool stdout_buffer_try_hold(struct stdout_buffer *buffer, enum buffer_holder holder)
{
    uint32_t nobody = HELD_BY_NOBODY;
    return atomic_compare_exchange_strong(&buffer->holder, &nobody, holder);
}
