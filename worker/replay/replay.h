/* Runs recorded jobs again, through the bulk queue, and compares their results. */
#pragma once

#include "config/config.h"
#include "replay/changes.h"
#include "replay/report.h"

struct image_choice {
    const char *language; /* NULL for every language that has no choice of its own. */
    const char *image;
};

struct replay_options {
    const struct audit_filter *filter;
    int64_t limit; /* Only the latest so many chosen runs. 0 means all. */
    size_t in_flight;
    bool side_effects;
    const struct image_choice *images;
    size_t image_count;
    struct replay_changes changes; /* With any, only verdicts and scores are compared. */
    int interrupt_fd;
    /* Gets each run's line, in the order in which they end. False stops the replay. */
    bool (*report)(void *context, enum replay_outcome outcome, struct span line, struct error *err);
    void *context;
};

/* If it fails, or `interrupt_fd` becomes readable (which is no failure), it first tries to cancel
 * the jobs that it has sent and to close its sessions. */
MUST_CHECK bool replay_runs(const struct config *config, struct db *db,
                            const struct replay_options *options, struct error *err);
