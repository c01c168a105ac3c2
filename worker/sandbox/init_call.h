/* Sends one request to init, and gathers all that comes back. A program's own failure is not an
 * error here: it is in the execution. After an error the sandbox is of no more use. */
#pragma once

#include "egress/egress_proxy.h"
#include "job/live_output.h"
#include "sandbox/cpu_queue.h"
#include "sandbox/frame_reader.h"
#include "sandbox/sandbox.h"

enum stdin_source {
    STDIN_GIVEN,     /* It is `stdin_bytes`. */
    STDIN_SENT_FILE, /* It has been sent since init_call_begin_stdin_file. */
    STDIN_STREAMED,  /* It is a pipe, and comes in FRAME_STDIN during the run. */
};

/* The run that reads this one's stdout and writes its stdin, if there is one. */
struct run_peer {
    enum peer_role role;
    uint32_t timeout_ms;
    uint32_t max_round_trips;
};

struct run_options {
    uint32_t timeout_ms;
    uint32_t cpu_ms;          /* 0 for no limit. */
    int cancel_fd;            /* The run is killed when this becomes readable. May be -1. */
    int64_t deadline_ms;      /* Waiting for a CPU cannot put its end off past this. May be 0. */
    uint32_t install_wait_ms; /* How long it may wait for packages, on top of its timeout. */
    enum stdin_source stdin_source;
    struct content stdin_bytes;
    struct run_peer peer;
    bool has_feedback;         /* As in the request. */
    bool orders_writes;        /* The execution gets its `output_order`. */
    bool is_case;              /* Its stdin is a regular file, unless it is streamed. */
    bool stdin_is_file;        /* The same, for a run that is no case. */
    uint64_t max_stdout_bytes; /* The run is stopped past this, unless it is 0. */
    size_t file_bytes;         /* The limit on `data`, and on files. 0 asks for neither. */
    struct spool_limits spool; /* For the files that are past it. */
    uint64_t offset, length;   /* Of files that are read. */
    uint64_t depth;            /* As in the request, as is the next. */
    bool only_in_work;
    struct kernel_request kernel;
    struct strings options;   /* For the launcher or the kernel. */
    struct strings more_args; /* They follow the job's. */
    struct strings secret_variables, secret_values;
    /* Each may be NULL. */
    const char *test_key; /* With which the runner of the job's tests signs its report. */
    const struct stdout_sink *stdout_sink;
    struct live_output *live;
    struct egress_proxy *proxy;
    struct cpu_reservation *cpu;
    struct session_usage *session_usage; /* Gets the latest that init sends. */
    struct buf *unfinished_secrets;      /* A session's, one for each stream: see masker_create. */
};

/* *flags gets the report's enum run_flag. */
MUST_CHECK bool init_call_run(struct sandbox *box, enum run_kind kind, struct span fields,
                              const struct run_options *options, struct execution *execution,
                              uint64_t *flags, struct error *err);

/* The same in steps, for a caller that has something to do during the run. */
struct init_call {
    struct sandbox *box;
    enum run_kind kind;
    struct run_options options;
    struct frame_reader reader;
    int64_t deadline_ms;
    uint64_t wait_ms, max_wait_ms; /* For a CPU, its peer or packages. */
    struct error failure;
};

/* Borrows the execution, and what the options point to, until init_call_finish, which must follow.
 */
void init_call_begin(struct init_call *call, struct sandbox *box, enum run_kind kind,
                     struct span fields, const struct run_options *options,
                     struct execution *execution);
/* Also if the sandbox has failed. */
bool init_call_has_ended(const struct init_call *call);
/* Deals with at most one frame, and returns it: valid until the next step, and all zero if none
 * came. A wait also ends when `wake_fd`, which may be -1, is readable. */
struct frame init_call_step(struct init_call *call, bool may_wait, int wake_fd);
/* Sends the frame at once, unless the run has ended. */
void init_call_send(struct init_call *call, enum frame_type type, struct span payload);
/* Waits for the end. */
MUST_CHECK bool init_call_finish(struct init_call *call, struct error *err);

/* A case's stdin, for a sender that does not know its size. Send nothing else until its end. */
void init_call_begin_stdin_file(struct sandbox *box);
void init_call_add_to_file(struct sandbox *box, struct span bytes);
void init_call_end_file(struct sandbox *box);

/* A failure shows in the next run. */
void init_call_send_file(struct sandbox *box, struct file_header header, const char *path,
                         struct content content);
void init_call_send_files(struct sandbox *box, const struct job_file *files, size_t count);
void init_call_send_code(struct sandbox *box, const struct job *job, enum file_kind kind);
void init_call_send_input(struct sandbox *box, const struct job *job);
