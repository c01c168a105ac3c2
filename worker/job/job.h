/* A job, decoded and validated. docs/jobs.md describes each field. */
#pragma once

#include "common/crypto.h"
#include "config/config.h"
#include "job/compare_rules.h"
#include "job/content.h"
#include "job/process_step.h"

enum { MAX_ID_BYTES = 255, MAX_JOB_FILES = 10000, MAX_CASES = 10000 };
enum { MAX_READ_PATHS = 200 };
enum { MAX_GRANTS = 64 }; /* Of the secrets, and of the volumes, that one job names. */
enum { MIN_STACK_KB = 128, MAX_STACK_KB = 1 << 30 };

#define MAX_FILE_OFFSET (UINT64_C(1) << 50)

/* OP_TURN is "run" with a `session`. */
enum op {
    OP_RUN,
    OP_TURN,
    OP_OPEN,
    OP_WRITE,
    OP_READ,
    OP_LIST,
    OP_STAT,
    OP_MKDIR,
    OP_MOVE,
    OP_REMOVE,
    OP_SNAPSHOT,
    OP_PAUSE,
    OP_CLOSE,
    OP_PROCESS_START,
    OP_PROCESS_WRITE,
    OP_PROCESS_RESIZE,
    OP_PROCESS_READ,
    OP_PROCESS_KILL,
    OP_PROCESS_LIST,
    OP_INTERPRETER_START,
    OP_INTERPRETER_RESTART,
    OP_INTERPRETER_STOP,
    OP_INTERPRETER_LIST,
    OP_COUNT
};
const char *op_name(enum op op);
MUST_CHECK bool op_parse(const char *name, enum op *op);
bool op_is_process_step(enum op op);
bool op_is_interpreter_step(enum op op);
bool op_changes_interpreters(enum op op);
/* Whether such a step only shares its session, and so does not wait for a running turn. */
bool op_is_side_step(enum op op);
/* Each of these holds for some of the steps that the one before holds for. The last is for those
 * that can put code in a file. */
bool op_is_file_step(enum op op);
bool op_changes_files(enum op op);
bool op_brings_files(enum op op);

enum network_access { NETWORK_NONE, NETWORK_ALLOW_LIST, NETWORK_OPEN };

struct job_file {
    const char *path; /* With no "." or "..". Relative, unless path_in_session gave it. */
    struct content content;
    bool executable;
    bool is_test;    /* It is from `tests`, so the program cannot change it. */
    bool deletes;    /* In session.write: the file is removed, and has no content. */
    bool has_offset; /* In a session: the content goes into the file, which keeps the rest. */
    uint64_t offset;
    /* These are for a session too. */
    bool is_folder, has_mode;
    bool replaces; /* A file or a link of that name is removed first. */
    uint64_t mode;
    const char *link_target; /* NULL unless it is a link. */
};

struct job_case {
    const char *name; /* May be NULL. */
    double weight;
    struct content stdin_bytes;
    struct content expected_stdout; /* May be absent. */
    /* These come on top of the job's, and only for the case's own run. */
    struct strings args;
    struct job_file *files;
    size_t file_count;
};

struct job_checker;

struct job {
    const char *id, *tenant;
    const char *user_id, *agent_id, *task, *batch, *image; /* Each may be NULL. */
    /* Why the sender may not act for the tenant that it named, or NULL. */
    const char *tenant_error;
    enum op op;
    const char *session;             /* NULL for OP_RUN. */
    const struct language *language; /* A session's step may have none. */
    const char *version;             /* As asked, or NULL. It has chosen the language's row. */
    struct span code;                /* As it runs: see source_text.h. */
    struct span sent_code;           /* As it came. */
    size_t stray_cr_line;
    struct content stdin_bytes;
    struct span input; /* JSON text, or absent. */
    struct strings args, outputs;
    struct strings env; /* NAME=value */
    struct job_file *files;
    size_t file_count;
    struct job_case *cases;
    size_t case_count;
    const struct job_checker *checker; /* May be NULL. */
    struct compare_rules compare;
    const struct framework *framework; /* That of its `tests`, whose files are among `files`. */
    struct named_blob *blobs;          /* All that its fields name. One may be there many times. */
    bool graded;                       /* It has `cases` or `tests`, valid or not. */
    bool has_tests;                    /* The same, for `tests` alone. */
    bool names_image;                  /* The same, for `image`. */
    bool stop_on_failure, fresh, stream;
    bool live; /* Its stdin and signals come while it runs. It streams too. */
    bool stdin_is_file, merge_stderr, stop_at_output_limit;
    uint64_t stack_kb; /* 0 leaves it to the memory limit. */
    bool wants_output_order;
    struct limits limits; /* In a turn, 0 where it sets none. */
    uint32_t compile_timeout_ms;
    struct strings compile_args;

    struct strings dependencies; /* Normalised, except in a turn. */
    bool auto_dependencies, names_policy;
    enum policy policy; /* As asked, before any floor. */
    enum network_access network;
    struct strings hosts, secrets, volumes;

    uint32_t idle_timeout_s;
    const char *home;        /* Or NULL. Later steps get it from their session: see job/home.h. */
    const char *interpreter; /* May be NULL. */
    const char *snapshot;    /* For OP_SNAPSHOT. */
    const char *from;        /* Or NULL. An open with one gets its settings in the pipeline. */
    struct strings paths;    /* `paths`; or `path`, and then `to` or `after`. */
    const char *after;       /* As it was sent. In `paths` it is relative to the listed folder. */
    uint64_t offset, length, depth;
    char if_sha256[SHA256_HEX_SIZE]; /* Of a write: what its one file must hold now. Or empty. */
    bool recursive, percent_encoded;
    bool names_outputs;
    struct process_step process;
    bool has_deadline;
    int64_t deadline_wall_ms;
    int64_t replay_of; /* The run that this one says that it repeats, or 0. */
    /* Equal for two jobs that ask for the same thing. The audit stores it, so the way that it is
     * computed must never change for a field that exists. */
    char fingerprint[SHA256_HEX_SIZE];
    struct arena arena;
};

enum checker_protocol { CHECKER_KATTIS, CHECKER_TESTLIB };

struct job_checker {
    struct job program; /* It has no `args`, and lies in the job's arena. */
    struct strings args;
    enum checker_protocol protocol;
    bool interactive;
    bool names_memory; /* Its limit on memory is not the default. */
};

/* Borrows `body` and `config` for the job's life. `fallback_id` may be NULL.
 *
 * Even on failure the job has an id and a tenant, and as much else as could be read, so that it
 * can be answered and audited. Call job_free either way. */
MUST_CHECK bool job_decode(struct job *job, struct span body, const char *fallback_id,
                           const struct config *config, struct error *err);
/* Where a message came from. Each may be NULL. */
struct job_origin {
    const char *fallback_id;
    const char *sender; /* The AMQP user_id, or "" if there is none. NULL checks no tenant. */
    const char *tenant; /* One that another worker has verified. */
};

/* The same, for a message whose tenant must be checked. Borrows the origin's strings. */
MUST_CHECK bool job_decode_from(struct job *job, struct span body, const struct job_origin *origin,
                                const struct config *config, struct error *err);
void job_free(struct job *job);

/* Of the code, the job's files and those of any one case. A blob counts once its size is known. */
uint64_t job_disk_bytes(const struct job *job);
/* Whether those fit in limits.disk_mb. */
MUST_CHECK bool job_check_disk(const struct job *job, struct error *err);

/* Copies each that the job does not name itself. Either may be NULL. */
void job_inherit_context(struct job *job, const char *user_id, const char *agent_id);

/* Fills and returns `hash`, of the code as it came. NULL if the job has no code. */
const char *job_code_hash(const struct job *job, char hash[SHA256_HEX_SIZE]);

/* The first field in which the message `replay` differs from the message `original`, and may not;
 * or NULL. Its packages may also be those that the original `resolved`, which may be absent. */
const char *job_find_replay_difference(struct span replay, struct span original,
                                       struct span resolved);
