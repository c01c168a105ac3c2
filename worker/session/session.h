/* Holds one session's container, and runs its steps there. Whoever has acquired the session from
 * the registry may use it. Whoever only shares it may make side calls, and read what is fixed once
 * it is complete. It is lost after an error of any call that takes an execution. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "common/clock.h"
#include "db/session_owners.h"
#include "deps/cache_entry.h"
#include "deps/package_request.h"
#include "sandbox/init_call.h"
#include "sandbox/pool.h"
#include "session/checkpoint_history.h"
#include "session/cpu_weight.h"
#include "session/interpreters.h"
#include "session/process_record.h"
#include "session/save_decisions.h"

#define SESSION_CONTAINER_PREFIX "sandq-session-"

/* A turn is enforced if its session's source was inspected for it, under `enforce`. */
enum running_turn { TURN_NONE, TURN_RUNNING, TURN_RUNNING_ENFORCED };

/* A session is not paused to make room for this long after it has opened or woken. */
enum { SESSION_LEAST_STAY_MS = 1000 };

/* A container starts with room for so many, so that a first Bash turn need not call the engine. */
enum { SECOND_KERNEL_PIDS = 2 };

/* See notices.h. */
struct session_notices {
    int64_t serial;
    struct buf restored; /* JSON, or empty. */
    bool state_lost;
    const char *previous_image, *woke_from; /* Each may be NULL. */
    char skipped[sizeof(((struct error *)NULL)->message)];
};

/* What one installer has put in a session. */
struct session_volume {
    const struct installer *installer; /* NULL if the session has none for that syntax. */
    struct package_set packages; /* Those that need no installer, should a turn name them again. */
    _Atomic uint32_t generation;
    struct buf resolved; /* The exact versions of its packages. Empty until it has any. */
    int64_t resolved_us;
};

struct session {
    struct session_key key;
    int64_t run;                    /* The one that opened it. */
    int64_t replayed_run;           /* The one that opened the session that it replays, or 0. */
    const char *user_id, *agent_id; /* Each may be NULL. */
    char fingerprint[SHA256_HEX_SIZE];
    const struct language *language;
    struct limits limits;
    enum policy policy;
    bool is_enforced; /* By that, or by the operator's floor. Whoever creates it sets this. */
    bool auto_dependencies;
    uint32_t idle_timeout_s;
    const char *image_name; /* NULL for the language's own. */

    struct strings variables, secret_values;
    bool has_own_variables; /* Its open had `env`. */
    struct buf unfinished_secrets[STREAM_COUNT];
    struct span access;         /* As grants_describe gives it. */
    struct egress_proxy *proxy; /* May be NULL. */

    /* Use these through session/packages.h. Only who has acquired it adds optional packages. */
    pthread_mutex_t packages_mutex;
    struct session_volume volumes[PACKAGE_SYNTAXES];
    struct session_installs *installs; /* NULL until it has its container. */

    _Atomic bool
        needs_inspection; /* An earlier turn may have named something that a rule is about. */
    /* A turn's inspection has seen its files, and no step or turn has changed one since. */
    _Atomic bool files_are_inspected;
    _Atomic bool complete;    /* It has the packages and the files that it was opened with. */
    _Atomic uint64_t changes; /* Rises before anything that a checkpoint would hold may change. */
    _Atomic uint64_t stored_changes; /* That count in its automatic checkpoint, or 0. */
    _Atomic int64_t changed_ms;
    /* Until it is complete: it has a checkpoint, and it may have become this worker's. */
    bool is_waking, has_taken_row;
    pthread_mutex_t turns_mutex;
    struct buf turns; /* Digests of the ids of its latest turns. */
    struct checkpoint_history history;

    struct interpreter_table interpreters;
    uint32_t more_pids; /* What the container's limit has been raised by for them. */

    struct process_record processes;

    struct sandbox_spec spec;
    char container[CONTAINER_NAME_SIZE];
    struct sandbox *box;
    struct cache_entry installed_ahead; /* In a spare, for a fork. Empty once it has asked. */
    struct docker *docker;
    struct arena arena;

    struct session_usage usage; /* The latest from init. */
    uint64_t files_changed_ns;  /* As in `usage`, when that was last looked at. */
    int64_t files_changed_ms;   /* The same, by this worker's clock. */
    uint32_t allowed_mb;        /* What init lets it hold between steps. */
    int64_t allowed_ms;         /* When the worker last set that. */
    uint64_t counted_cpu_us;    /* How much of its CPU time has been in a result. */
    struct session_weight weight;
    uint64_t weight_lent_at_changes; /* To a checkpoint. The mutex of `history` guards it. */
    int ending;                      /* A wakeup, which tells those who share it to stop waiting. */

    _Atomic enum running_turn running_turn;
    _Atomic uint64_t files_brought; /* Counts the steps for which op_brings_files holds. */

    /* These belong to the registry. */
    TAILQ_ENTRY(session) link;
    bool busy, is_ending;
    uint32_t sharers;
    const void *changing_files; /* The step that is, or NULL. See file_steps.h. */
    bool has_unsettled_files;   /* Its charge has yet to follow such a step. */
    struct memory_charge charge;
    uint32_t idle_mb; /* What it takes between steps. Above the charge while that cannot follow. */
    int64_t opened_ms, acquired_ms, used_ms;
    _Atomic int64_t confirmed_ms;
    struct session_notices notices;
    struct buf loss_for_turn; /* JSON, or empty. See notices.h. */
    struct save_history saves;
    bool is_being_saved;         /* In the background, which counts among its sharers. */
    _Atomic bool saves_at_limit; /* A save has not fitted in twice what it takes between steps. */
    _Atomic int64_t stays_until_ms, passed_over_until_ms; /* See pause.c. */
    uint32_t drain_tries;
    _Atomic bool cannot_move; /* A drain has failed to store it. */
};

/* Copies what it needs of the job that opens it. */
struct session *session_create(const struct job *job, const struct sandbox_spec *spec,
                               struct strings secret_variables, struct strings secret_values);
/* Removes its container and its volumes too. */
void session_destroy(struct session *session, const struct sandbox_host *host);

/* Starts the container and the interpreter. Fails as sandbox_start does. */
MUST_CHECK bool session_start(struct session *session, const struct sandbox_host *host,
                              struct error *err);

/* In place of that: takes over the container of one that has been started, and has its limits. */
void session_take_container(struct session *session, struct session *from);

/* The most memory that a session can take: one that this job opens, or one that is open. These,
 * `allowed_mb` and the charge all include what the engine takes for a container. */
uint32_t session_limit_for(const struct job *job);
uint32_t session_limit_mb(const struct session *session);
/* As init last reported it. */
uint32_t session_held_mb(const struct session *session);

/* Steps can write to its `home`, and the policy does not read what a program runs from there as it
 * starts: Python's user site, and a shell's profile. */
bool session_skips_startup_files(const struct session *session);
/* Adds a field for each variable that its interpreters and processes start with. */
void session_add_variables(const struct session *session, struct buf *fields);

/* Between steps: takes what init has sent, without blocking. False if the container has died. */
bool session_poll(struct session *session);
/* Asks init for `usage`, and waits a short while. Failure leaves the last that it sent. */
void session_refresh_usage(struct session *session);
/* The CPU time that no earlier call has returned. */
uint64_t session_take_cpu_us(struct session *session);
/* What it may hold between steps, once one has ended and init has reported. */
uint32_t session_allowance_mb(const struct session *session);
/* Lets its processes go on between steps, until they hold more than `mb`. */
void session_allow_memory(struct session *session, uint32_t mb);

/* Each step that may change its variables, files or packages calls this first, even one that only
 * shares it. A checkpoint that began at a lower count does not hold that step. */
static inline void session_note_change(struct session *session)
{
    session->changed_ms = clock_ms();
    session->changes++;
}

static inline const struct interpreter *session_own_interpreter(const struct session *session)
{
    return &session->interpreters.items[0];
}

/* The session's own language stands for the session's version of it. */
static inline const struct language *session_version_of(const struct session *session,
                                                        const struct language *language)
{
    return language == session->language->default_version ? session->language : language;
}

/* A variable may hold one, so such a session is stored only on request. */
bool session_has_secrets(const struct session *session);
/* Whether a checkpoint that nobody has asked for can take it to another worker. */
bool session_can_move(const struct session *session);

/* A turn's claim can end with no result, and then only the session knows that it has run. */
void session_note_turn(struct session *session, const char *id);
bool session_has_run_turn(struct session *session, const char *id);
/* For a checkpoint, as text. */
void session_copy_turns(struct session *session, struct buf *out);
void session_set_turns(struct session *session, struct span turns);

/* Makes one request in a side call from sandbox_open_call, with the session's secrets masked. */
MUST_CHECK bool session_call(struct session *session, struct sandbox *call, enum run_kind kind,
                             struct span fields, struct run_options options,
                             struct execution *execution, struct error *err);

/* The same in the main call, for a session that is charged its limit. For both, a request that init
 * refuses has the status `invalid`, with the reason in its stderr. */
MUST_CHECK bool session_call_main(struct session *session, enum run_kind kind, struct span fields,
                                  struct run_options options, struct execution *execution,
                                  struct error *err);
/* With the option "inspect", it only gathers facts. */
MUST_CHECK bool session_run_turn(struct session *session, const struct interpreter *interpreter,
                                 const struct job *job, const struct run_options *options,
                                 struct execution *execution, struct error *err);
