/* The counts and flags that all parts of the gateway share. It leads to none of those parts. */
#pragma once

#include "common/buf.h"
#include "common/name_map.h"

/* What the workers last said of their languages. runtimes.c keeps it. */
struct known_runtimes {
    const struct config *config;
    struct buf reports;     /* For toolchain_reports_find. */
    struct name_map by_key; /* What that makes of them, for each row. */
    struct arena arena;
    int64_t read_at_ms;
    bool is_being_read;
};

/* api/e2b/sweep.c keeps it. */
struct e2b_sweep {
    int64_t due_ms;
    bool is_under_way;
};

struct gateway_state {
    struct known_runtimes runtimes;
    struct e2b_sweep e2b_sweep;
    size_t requests;       /* Begun, and not yet answered in full. */
    size_t buffered_bytes; /* Of their bodies, jobs and answers. */
    bool has_broker;
    bool draining; /* It is stopping, and takes no new work. */
    bool stopped;  /* Its threads are ending, so not even a request that it has can go on. */
};
