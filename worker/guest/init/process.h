/* Starts processes, each with pipes of its own. */
#pragma once

#include <sys/types.h>

#include "guest/frame.h"

enum { CONTROL_FD = 3, PROCESS_FDS = 4 };

#define JOB_OOM_SCORE "1000"

struct process {
    pid_t pid;             /* 0 if there is none, or if it is the fork server's child. */
    int fds[PROCESS_FDS];  /* init's ends of stdin, stdout, stderr and the control socket. */
    int output_writers[2]; /* Copies of its own ends of stdout and stderr, for write_order.h. */
};
#define NO_PROCESS ((struct process){.fds = {-1, -1, -1, -1}, .output_writers = {-1, -1}})

struct process_options {
    struct span fields;      /* The arguments, and variables to add to init's own. */
    struct span more_fields; /* Further variables. */
    uid_t user;              /* 0 only for a fork server. */
    int control_type;        /* The socket type for CONTROL_FD, or 0 for none. */
    const char *stdin_file;  /* NULL for a pipe. */
    bool keeps_output_writers;
    void (*before_start)(struct process *process); /* Once it has its pipes. May be NULL. */
    /* In the child, which leads a session by then, and is still root's. May be NULL. */
    void (*in_child)(const void *context);
    const void *context;
};

/* ERR_NOT_FOUND if the image lacks the program. */
MUST_CHECK bool process_start(struct process *process, const struct process_options *options,
                              struct error *err);

/* The same, and it starts nothing. */
MUST_CHECK bool process_find_program(struct span fields, struct error *err);
/* ERR_INVALID if the fields have a folder that the job's user cannot enter. */
MUST_CHECK bool process_check_folder(struct span fields, struct error *err);

/* Makes the pipes alone, for a process that another will start. Close `child_fds` after. */
MUST_CHECK bool process_open_pipes(struct process *process, const struct process_options *options,
                                   int child_fds[PROCESS_FDS], struct error *err);
void process_close_fds(int fds[PROCESS_FDS]);
/* Until then, its stdout and stderr never end. */
void process_release_writers(struct process *process);
/* Closes all that init holds of it. */
void process_close(struct process *process);

/* Lets the stack of each later process grow that far. A program can still raise its limit. */
void process_allow_stack(uint64_t bytes);

/* Adds the fields' variables to this process's environment. */
void process_set_variables(struct span fields);

/* As kill(), for a process of that user. */
void process_signal(uid_t user, pid_t pid, int number);
/* Each reaches every process of that user. */
void process_signal_all(uid_t user, int number);
void process_kill_all(uid_t user);
bool process_others_remain(pid_t except_pid);
/* Kills and reaps until only init and `except_pid` (0 for none) are left. False if some remain. */
MUST_CHECK bool process_end_all(uid_t user, pid_t except_pid);
