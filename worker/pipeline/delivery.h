/* One delivery of one job to this worker. It may take several attempts, since a job gives its slot
 * up while it waits, and starts again if its sandbox fails. */
#pragma once

#include "blob/cache.h"
#include "db/session_owners.h"
#include "deps/package_request.h"
#include "job/input_router.h"
#include "job/live_output.h"
#include "policy/findings.h"

enum { ALERT_KEY_SIZE = MAX_ID_BYTES + 32 };

/* The audited run that a job is known to repeat. All zero if there is none. */
struct original_run {
    int64_t run;
    int64_t session_run;                                   /* The one that opened its session. */
    const char *image_id, *image_name, *image_fingerprint; /* Each may be NULL. */
    const char *version;                                   /* So may this. */
    int64_t from_checkpoint, from_session_run;             /* If it opened a fork. */
    bool is_rejudged; /* The job has other limits, another checker or another `compare`. */
    /* Its interactive checker differs. That writes the program's stdin, which may be run as code,
     * so the job may not use an image that is no longer permitted. */
    bool has_other_input;
};

/* The job's row in the audit. */
struct audit_row {
    enum {
        ROW_UNCLAIMED,
        ROW_CLAIMED, /* By the attempt under way, which will record a result or give it up. */
        ROW_KEPT,    /* Between attempts, while the job's packages or blobs arrive. */
    } state;
    int64_t run;              /* Its number. 0 if it is unclaimed. */
    int64_t session_run;      /* The run that opened the job's session, or 0. */
    uint64_t session_changes; /* That session's count as the latest attempt left it, or 0. */
    bool is_suspended;        /* The audit may say that this step has yet to run. */
};

/* The packages that a job names or imports. */
struct job_packages {
    enum { PACKAGES_WANTED, PACKAGES_READY } state;
    struct package_set wanted;
    int64_t asked_ms;          /* When the cache was first asked for this set, or 0. */
    bool waited;               /* They were not in the cache. */
    struct buf optional_names; /* Of its optional imports, for deps/missing_import.h. */
    struct error index_outage; /* Set if that is why it runs without them. */
    struct buf description;    /* The result's `dependencies`. */
};

static inline void job_packages_free(struct job_packages *packages)
{
    package_set_free(&packages->wanted);
    buf_free(&packages->optional_names);
    buf_free(&packages->description);
}

/* The blobs that a job names, for as long as one claim lasts. */
struct job_blobs {
    struct blob_info *list; /* Sorted, with each once. NULL until the store has been asked. */
    size_t count;
    struct blob_lease *lease;
    bool waited; /* They were not at the worker in time. This outlasts the claim. */
};

/* What reading a job's source has shown. It is read once, however many attempts there are. */
struct inspection {
    bool done;
    bool state_lost;        /* A session's interpreter restarted while it read the turn. */
    uint64_t files_brought; /* The session's count, when the turn last had it. */
    struct findings findings;
};

/* How far a `live` job has come. */
struct live_progress {
    int64_t seq; /* Of its next event, until it runs. */
    bool told_compile, told_compiled;
    bool has_run;
};

/* Of a read that waits for a process. Between its attempts it holds no thread. */
struct delivery_sleep {
    bool has_no_room; /* Set by the caller: too many wait already. */
    int64_t last_ms;  /* When its wait is over. 0 until it has first read. */
    /* Its next attempt is due at this time, or once the descriptor is readable. */
    int64_t until_ms;
    bool has_fd;
    int fd;
};

/* A job needs its slot only between its claim and its record. Without these it always has one. */
struct slot_calls {
    bool (*take)(void *context); /* False if none is free. */
    void (*leave)(void *context);
    void *context;
};

struct delivery {
    /* Set by the caller, and borrowed. */
    struct span message;
    uint64_t message_size; /* More than `message` holds if it was too large to keep. */
    const char *message_id;
    const char *sender, *vouched_tenant; /* As in struct job_origin. */
    struct output_sink sink;             /* For live output, if it can go anywhere. */
    struct input_router *input_router; /* NULL if the sink leads to nobody who could send input. */
    struct slot_calls slot;
    bool replies_to_own_queue, bulk;
    bool spare_cpu; /* It need not wait for the CPUs that other tenants' jobs have. */
    bool from_peer; /* It is a step that another worker has passed on. */
    uint32_t redeliveries;
    int64_t serial; /* Unique within the worker. */
    int64_t deadline_ms;
    int cancel_fd; /* The job is cancelled when this becomes readable. May be -1. */

    /* What the stages keep from one attempt to the next. */
    bool decoded;
    struct job job;
    struct error decode_error; /* Why the job is invalid, if it is. */
    struct original_run original;
    struct audit_row row;
    struct job_blobs blobs;
    struct job_packages packages;
    struct restore *restore; /* NULL unless it makes a session from a checkpoint. */
    struct inspection inspection, checker_inspection;
    struct live_progress live;
    struct delivery_sleep sleep;
    uint32_t sandboxes_lost;
    bool must_run_cold;       /* With no learned imports, since they left its result in doubt. */
    bool compiler_needs_more; /* Of memory, so that waiting for it repeats no first try. */
    bool checker_compiler_needs_more;
    /* The run that opened the session that a step found first, here or on the worker that passed
     * it on. 0 until then. For a session.open that is passed on: 1, plus the refusals that its id
     * had by then. */
    int64_t session_run;

    /* What the pipeline leaves for the caller. */
    char peer[WORKER_NAME_SIZE];
    struct buf reply;
    struct buf alert; /* JSON, or empty. */
    char alert_key[ALERT_KEY_SIZE];
};

/* What the caller should do with a delivery after an attempt. */
enum next_action {
    NEXT_REPLY,
    NEXT_DEAD_LETTER, /* Reply, and move the job to the dead queue. */
    NEXT_RETRY,       /* Try again at once. */
    NEXT_WAIT,        /* Try again soon: it waits for a duplicate, an image, its data or a turn. */
    NEXT_SLEEP,       /* Try again as its `sleep` says, or once it is cancelled. */
    NEXT_FORWARD,     /* Pass it to the worker `peer`. Try again soon, in case that one dies. */
    NEXT_HAND_BACK,   /* It is a step that another worker must take, since this one drains. */
    NEXT_AWAIT_ENGINE,
    NEXT_AWAIT_DATABASE,
};

/* Fills `job`, as far as the message can be read, and `decode_error`. Borrows the settings. */
void delivery_decode(struct delivery *delivery, const struct config *config);
/* If not, each delivery of the job gets a new one. */
bool delivery_has_senders_id(const struct delivery *delivery);
bool delivery_is_cancelled(const struct delivery *delivery);
/* Whether worker.delivery_timeout_s has passed. */
bool delivery_is_overdue(const struct delivery *delivery);
void delivery_release_blobs(struct delivery *delivery);
void delivery_end_sleep(struct delivery *delivery);
void delivery_free(struct delivery *delivery);
