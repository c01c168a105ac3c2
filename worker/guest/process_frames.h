/* How the worker asks a session's init about the processes that steps start. It uses a side call:
 *
 *   worker: STDIN* PROCESS
 *   init:                  (STDOUT|STDERR)* PROCESS
 *
 * init knows a process by its place in a table. The worker has the names, and chooses the places.
 * It makes one request at a time, except for PROCESS_AWAIT. */
#pragma once

#include "guest/frame.h"

enum { PROCESS_PLACES = 64 };
/* Of one process. Reader 0 has no name, and never holds it up. Any other does, for that long. */
enum { PROCESS_READERS = 17, PROCESS_HOLD_MS = 10000 };

enum process_action {
    PROCESS_START, /* Fields follow the request. It replaces a process that has ended. */
    PROCESS_WRITE, /* The STDIN frames before it, all or none. */
    PROCESS_RESIZE,
    PROCESS_READ, /* It removes nothing, so it can be repeated. */
    PROCESS_HOLD, /* Its reader is done with all before `from`. */
    PROCESS_STATE,
    PROCESS_SIGNAL,
    PROCESS_LIST,  /* A struct process_state for each place follows the report. */
    PROCESS_COUNT, /* What runs beside the kernels, whoever started it. */
    PROCESS_AWAIT, /* Answered once `news` differs, or another of these comes. */
};

struct terminal_size {
    uint64_t rows, cols; /* 0 for no terminal. */
};

struct process_request {
    uint64_t action, place;
    uint64_t kept_bytes; /* To start: how much of the end of each stream init keeps. */
    struct terminal_size terminal;
    uint64_t max_stdin_bytes; /* To write: what all processes together may leave unread. */
    uint64_t ends_stdin;      /* To write, or to start. */
    uint64_t kill_after_ms;   /* To start. 0 for never. */
    uint64_t reader;          /* To start, read or hold. */
    uint64_t from[2], to[2];  /* To read: offsets in each stream. */
    uint64_t signal;
    uint64_t news;
};

struct process_state {
    uint64_t pid, running, wait_status, out_of_memory, timed_out;
    uint64_t written[2]; /* All that it has written to each stream. */
    uint64_t is_open[2]; /* More may come, if only from what it has left behind. */
};

enum process_refusal {
    PROCESS_ACCEPTED,
    PROCESS_CANNOT_START, /* The reason follows the report, as text. */
    PROCESS_STDIN_FULL,
    PROCESS_STDIN_CLOSED,
};

struct process_report {
    uint64_t refusal;
    struct process_state state;
    uint64_t from[2];  /* Where the bytes that were read start. Past the request's after a loss. */
    uint64_t quiet_ms; /* Since it last wrote. */
    uint64_t count;    /* For PROCESS_COUNT; and of a signal, the living processes that got it. */
    /* Rises when a process ends, and when one writes for the first time since it was read. */
    uint64_t news;
    uint64_t is_saving; /* So the count may include a kernel's child that saves its state. */
};
