/* Keeps a spare process: an interpreter that has started, as the job's user, and waits for one
 * job. It comes from exec, or from a fork server. docs/architecture.md has the protocol. */
#pragma once

#include "guest/init/process.h"
#include "guest/init/server_checks.h"

struct launcher_state {
    enum launch_mode mode;
    struct buf command;   /* Fields. */
    bool optional_failed; /* The interpreter did not start with its optional arguments. */
    struct process server, spare;
    struct server_scheduling scheduling; /* As it was before the first job. */
};

/* Starts the fork server, if the mode has one, and waits for it to load. If its modules leave it
 * with a thread, a process, other ids, shared memory or an open file, it is replaced by one with an
 * empty SANDQ_PRELOAD. */
MUST_CHECK bool launcher_start(struct launcher_state *launcher, enum launch_mode mode,
                               struct span fields, struct error *err);
/* Ends the spare and any fork server, and starts again with other fields. */
MUST_CHECK bool launcher_restart(struct launcher_state *launcher, struct span fields,
                                 struct error *err);

/* Makes the next spare and waits until it is warm. Call only when no job's process is left. */
MUST_CHECK bool launcher_prepare(struct launcher_state *launcher, struct error *err);
/* Replaces the spare with one that starts with the job's environment. */
MUST_CHECK bool launcher_prepare_cold(struct launcher_state *launcher, struct span job_fields,
                                      struct error *err);

MUST_CHECK bool launcher_discard_spare(struct launcher_state *launcher, struct error *err);

/* Waits for the one byte that says an interpreter has started. Its stderr explains a failure. */
MUST_CHECK bool launcher_await_warm(const struct process *process, struct error *err);
MUST_CHECK bool launcher_send_request(int control, struct span fields);

/* Gives the job to the spare, which becomes the caller's. */
MUST_CHECK bool launcher_hand_over(struct launcher_state *launcher, struct span job_fields,
                                   struct process *job, struct error *err);

/* Ends the fork server, and with it the container's use. */
void launcher_kill_server(void);

/* Reads the fork server's report of how its child ended. False if the server itself has died. */
MUST_CHECK bool launcher_read_exit(const struct launcher_state *launcher,
                                   struct run_report *report);

/* The one process that lives between runs, besides the spare of a fork server; or 0. */
pid_t launcher_pid(const struct launcher_state *launcher);
