/* The result of a job as a worker builds it. docs/results.md describes its JSON form. */
#pragma once

#include "config/versions.h"
#include "job/capture.h"
#include "job/job.h"
#include "job/verdict.h"

/* How the message of such a timeout begins. A replay must tell it from one of the turn's own. */
#define TURN_STOPPED_WITH_WORKER "the turn was stopped since its worker had to stop"

struct output_file {
    struct output_file *next;
    const char *path;
    uint64_t size;
    char *content;    /* NULL if it was omitted, or is spooled. */
    uint64_t rest;    /* Bytes of the file outside `content`, if a piece was asked for. */
    const char *type; /* Set in a listing, which has no content. */
    bool deleted;     /* It has only a path then. */

    /* In a listing. */
    uint32_t mode;
    int64_t modified_ms;
    const char *target, *target_type; /* Of a link. Each may be NULL. */
    bool is_incomplete;

    bool is_spooled; /* See file_spool.h. */
    uint64_t spool_offset;
    size_t cut_secret_bytes; /* So much of its end in the spool is the start of a secret. */
    bool needs_blob;         /* The result has no room for its content. */
    const char *blob, *mime; /* Each may be NULL. The second is for one with no `content`. */
};

struct usage {
    uint64_t wall_us, cpu_us, memory_peak_kb;
    uint64_t wait_us; /* The part of `wall_us` in which others kept it from a CPU. */
};

/* One run of one program: a job, one of its cases, or its compiler. */
struct execution {
    bool ran;
    enum status status;
    int exit_code, signal;
    uint32_t timeout_ms, cpu_limit_ms;
    bool out_of_cpu_time; /* It timed out by `cpu_limit_ms`, which `timeout_ms` then is too. */
    bool starved;         /* It timed out only because other work kept it from the CPUs. */
    bool wrote_too_much;  /* To stdout, for a case. Its status is then STATUS_ERROR. */
    struct usage usage;
    struct capture streams[STREAM_COUNT];
    struct buf output_order;                   /* See output_order.h. */
    struct span data, exception, value, facts; /* As the guest left them, so not to be trusted. */
    struct span displays;                      /* The same. See displays.h. */
    struct span test_report;                   /* The same, and with no secret masked. */
    struct output_file *files;
    struct file_spool *spool; /* Owned. NULL unless a file is in it. */
    bool data_cut, files_cut, figures_cut, displays_cut, state_lost;
    struct arena arena;
};

struct execution execution_create(size_t output_bytes);
void execution_free(struct execution *execution);
#define AUTO_EXECUTION __attribute__((cleanup(execution_free)))
/* Gives it the exit of a program that was stopped by a timeout or a cancel. */
void execution_mark_stopped(struct execution *execution, enum status why, uint32_t timeout_ms);

/* Also for a compiler's, whose status no longer shows it. */
bool execution_timed_out(const struct execution *execution);

int64_t usage_ms(uint64_t duration_us);
/* The time that counts towards a timeout. */
uint64_t usage_own_us(struct usage usage);

struct result {
    enum status status;
    const char *error_code;   /* NULL if there is no `error`. */
    const char *error_reason; /* May be NULL. */
    char error_message[1024];
    const char *worker;
    char image[80];                /* Empty if none was chosen. */
    const char *image_fingerprint; /* Borrowed. May be NULL. */
    char version[VERSION_SIZE];    /* Of the toolchain in that image, or empty. */
    struct execution execution;
    struct process_answer process;
    uint64_t turn;            /* How many its interpreter has run, with this one. Or 0. */
    struct span interpreters; /* Borrowed JSON, or absent. */
    struct buf compile;       /* From result_encode_compile, or empty. */
    struct buf live_input;    /* From input_log_encode, or empty. */
    struct buf cases;         /* Encoded as they finish, so that their output need not be kept. */
    struct buf tests;         /* The members of `tests`. */
    const char *message;      /* Why tests did not pass, if no test says. May be NULL. */
    struct span findings, dependencies, access; /* Borrowed JSON, or absent. */
    struct span restored, lost_earlier;         /* The same. */
    const char *woke_from;          /* Borrowed, or NULL. A worker, for the audit alone. */
    const char *checkpoint_skipped; /* Borrowed. May be NULL. */
    struct span not_kept;           /* The same, of a snapshot or a fork. */
    const char *previous_image;     /* Borrowed. Set if a restore had to use another. */
    size_t cases_left;
    size_t case_bytes_owed; /* What those need at the least. */
    /* That of the first case or test that is not accepted. See result_verdict. */
    enum verdict verdict;
    long double score; /* Wide enough that 10,000 additions leave no error that shows. */
    bool passed, tests_cut, cases_out_of_time;
};

/* `max_bytes` bounds the encoded result. */
struct result result_create(const struct job *job, const char *worker, size_t max_bytes);
void result_free(struct result *result);

void result_fail(struct result *result, enum status status, const char *code, const char *format,
                 ...) PRINTF(4, 5);
void result_cancel(struct result *result);
void result_fail_starved(struct result *result);
void result_fail_input_lost(struct result *result, const char *cause);
bool result_compiler_timed_out(const struct result *result);
/* Takes the execution over, with its status and the error that goes with it. */
void result_adopt(struct result *result, struct execution *execution, const struct job *job);

/* It has none if nothing ran, or if it is about a process that still runs. */
bool result_has_exit_code(const struct result *result);
/* The job's verdict. There is none unless the status is the program's own doing. */
enum verdict result_verdict(const struct result *result, const struct job *job);

/* What a case takes in `cases` with no message and no streams, at the most. */
size_t result_case_least_bytes(const struct job_case *test);
/* Whether each case is sure of its name and its verdict, in a result of that size. */
bool result_has_room_for_cases(const struct job *job, size_t max_bytes);
/* Adds to `cases` and to the score, and gives the job the verdict if it is the first failure. The
 * message and the streams are cut as needed to leave each later case its share. */
void result_add_case(struct result *result, const struct job_case *test,
                     const struct execution *execution, const struct judgement *judgement);

/* Makes `out` the result's `compile`. */
void result_encode_compile(const struct execution *compiler, bool cached, struct buf *out);

/* Sets `needs_blob` of the files whose content would not fit in a result of that size. */
void result_mark_large_files(struct result *result, const struct job *job, size_t max_bytes);

/* Always fits `out->max`, given 1 MiB or more: streams, data and files are cut as needed. */
void result_encode(const struct result *result, const struct job *job, struct buf *out);
/* Adds a stored result, marked as a duplicate. Raises the cap if the result needs that. */
void result_encode_duplicate(struct span stored, struct buf *out);
