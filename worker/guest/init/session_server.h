/* What init keeps for a session, which its turns and its side calls share. */
#pragma once

#include "guest/init/archive_calls.h"
#include "guest/init/kernel.h"
#include "guest/init/session_files.h"
#include "guest/init/session_idle.h"
#include "guest/init/state_save.h"

struct side_call {
    uint32_t id; /* MAIN_CALL if the place is free. */
    struct upload upload;
    struct archive_call archive;
};

struct session_server {
    struct init *init;
    struct kernel_table kernels;
    struct upload upload;
    struct idle_watch idle;
    struct state_save save;
    int64_t last_change_ns; /* No earlier step has touched a file after this. */
    bool turn_runs, has_run_turn;
    struct side_call calls[MAX_CALLS];
};
