/* What the steps about a session's processes ask and answer. docs/processes.md describes them. */
#pragma once

#include "common/buf.h"
#include "job/capture.h"

enum { MAX_PROCESS_WAIT_MS = 600000, MAX_START_WAIT_MS = 2000, MAX_TERMINAL_SIZE = 10000 };

#define MAX_KILL_AFTER_MS UINT64_C(9999999999)

/* A start's command is the job's `code`. Its variables and a write's bytes are the job's too. */
struct process_step {
    const char *name; /* If the step gives `pid`, NULL until its process has been found. */
    uint32_t pid;
    const char *reader;  /* May be NULL. */
    const char *cwd;     /* Absolute. */
    uint32_t rows, cols; /* 0 for no terminal. */
    uint32_t wait_ms;
    uint64_t kill_after_ms;
    bool eof, login, attaches;
    int signal;
};

struct process_answer {
    uint32_t pid;     /* 0 if the result is about no process. */
    const char *name; /* Borrowed. NULL unless the step gave `pid`. */
    bool running, out_of_memory, timed_out, output_open;
    bool has_terminal;                 /* Only a read says so. */
    uint64_t lost_bytes[STREAM_COUNT]; /* Just before what the result has of each stream. */
    struct buf list;                   /* JSON, or empty. */
};

/* Adds its members to an open result. */
void process_answer_put(struct buf *out, const struct process_answer *answer);
