/* Saves and loads the state of a session's interpreters.
 * The bytes are opaque, and only the sandbox interprets them. The same state gives the same bytes,
 * and a change may shift those that follow it, so cut them into chunks by their content. They also
 * carry what the policy remembers of earlier turns. Secrets in them are not masked. */
#pragma once

#include "session/saved_interpreters.h"
#include "session/session.h"

/* Start with {0}. The names are valid UTF-8, bounded, and have secrets masked. */
struct variables_report {
    struct strings not_kept; /* Sorted. "NAME: " is before those of all but the session's own. */
    struct strings modules;  /* Of a save: the libraries that the session's own will import. */
    struct saved_interpreters interpreters; /* Of a save, however it ends. */
    /* An interpreter had died, and no result had said so. It has no names to list. After a load,
     * its next turn says `state_lost`. */
    bool state_lost;
    uint32_t inner_work; /* Of a save: the threads, tasks, timers and servers in the kernels. */
    struct arena arena;
};

void variables_report_free(struct variables_report *report);
#define AUTO_VARIABLES_REPORT __attribute__((cleanup(variables_report_free)))

struct variables_sink {
    /* It may be slow: that holds up only the save. */
    bool (*write)(void *context, struct span bytes, struct error *err);
    void *context;
    uint64_t max_bytes;
    uint32_t memory_mb; /* The most that the session may take meanwhile, as its charge counts. */
    uint32_t timeout_ms;
    int cancel_fd;   /* May be -1. */
    bool names_only; /* No variable is saved, and `not_kept` has them all. */
};

enum save_outcome {
    SAVE_DONE,
    SAVE_OVERTAKEN, /* A turn runs or began, `cancel_fd` is readable, or the session is ending. */
    SAVE_SKIPPED,   /* No memory or process to spare, too large, or too slow. `err` says which. */
    SAVE_FAILED,    /* The sink failed, with its error, or the container did. */
};

/* For a session that is shared or acquired. It waits for a save that is under way. Unless it is
 * done, drop what the sink got. */
MUST_CHECK enum save_outcome session_save_variables(struct session *session,
                                                    const struct variables_sink *sink,
                                                    struct variables_report *report,
                                                    struct error *err);

struct variables_source {
    /* Gives some of the bytes from `offset` on, valid until the next call, and none at the end. */
    bool (*read)(void *context, uint64_t offset, struct span *piece, struct error *err);
    void *context;
    uint32_t timeout_ms;
    int cancel_fd; /* May be -1. */
    struct saved_interpreters interpreters;
    /* For each of those. None in /sandbox is run, so what needs one is not kept. */
    bool refuses_own_modules[MAX_KERNELS];
};

/* For a new session, before a load: gives its table the saved interpreters, in their order. */
MUST_CHECK bool session_restore_interpreters(struct session *session, const struct config *config,
                                             struct saved_interpreters saved, struct error *err);

/* For a new session that is acquired and charged its limit, once it has its packages and files.
 * `not_kept` gets only those that were saved and do not load. After a failure, end the session:
 * ERR_INVALID if the bytes are damaged or the load takes too long, ERR_NO_MEMORY if they do not
 * fit, ERR_CONFLICT if it was cancelled, and otherwise the source's error or the container's. */
MUST_CHECK bool session_load_variables(struct session *session,
                                       const struct variables_source *source,
                                       struct variables_report *report, struct error *err);
