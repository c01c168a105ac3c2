/* What is known of the spares, and of the sessions that they are for. spare_decisions.h only reads
 * it. spares.c and spare_threads.c hold the lock and the clock, and carry the decisions out. */
#pragma once

#include "session/spares.h"

/* Sessions that one spare would serve alike. */
struct spare_model {
    const char *tenant; /* Empty unless something below came from a tenant. */
    const struct language *language;
    struct sandbox_spec spec; /* A session's, without the name of its volume. */
    struct strings variables;
    struct session_needs needs;
    /* These are no part of what makes two alike. */
    const char *image_name;
    int64_t run; /* The one that opened the latest such session. */
};

struct spare_kind {
    TAILQ_ENTRY(spare_kind) link;
    struct spare_model model;
    uint32_t wanted; /* How many its recent opens would have taken. */
    uint32_t kept;   /* How many it has even with no opens. */
    int64_t used_ms;
    int64_t paused_until_ms;
    struct arena arena;
};

enum spare_stage { SPARE_STARTING, SPARE_LOADING, SPARE_READY, SPARE_FAILED, SPARE_LEAVING };

struct spare {
    TAILQ_ENTRY(spare) link;
    struct spare_kind *kind; /* NULL once it is taken or dropped. */
    enum spare_stage stage;  /* It has its packages once it is loading its modules. */
    bool is_taken;           /* An open waits for it, and will free it. */
    uint32_t charge_mb;
    uint32_t held_mb;
    int64_t ready_ms;

    /* No decision reads these. */
    struct spares *spares;
    struct session *session;
    struct session_needs needs; /* In the session's arena. */
    uint64_t ready_cpu_us;
    int dropped; /* A wakeup, which ends its start early. */
};

struct spare_state {
    const struct config *config;
    TAILQ_HEAD(spare_kinds, spare_kind) kinds; /* The most recently used first. */
    TAILQ_HEAD(spare_list, spare) spares;      /* The oldest first. */
};
