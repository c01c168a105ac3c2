/* A result as its readers see it: the JSON of docs/results.md, decoded once. job/result.h is the
 * writer's side. */
#pragma once

#include "common/arena.h"
#include "job/capture.h"
#include "job/verdict.h"

/* A stream may be megabytes long, and is often passed on as it is, so it stays encoded until
 * result_view_text or result_view_bytes is called. */
struct stream_view {
    struct span text_json, base64_json;
    bool truncated;
};

struct usage_view {
    double wall_ms, cpu_ms, cpu_wait_ms, memory_peak_kb;
};

/* Of a result or of one of its cases. A text that it lacks is NULL, and a span is absent. Members
 * that end in _json are checked JSON. */
struct result_view {
    struct span json; /* The whole. */
    const char *id, *worker, *image, *image_fingerprint, *version;
    enum status status;      /* STATUS_SYSTEM_ERROR for one that this release does not know. */
    const char *status_text; /* As it was written. Never NULL. */
    const char *error_code, *error_reason, *error_message;
    bool has_exit_code;
    int exit_code;
    const char *signal;
    struct span compile_json; /* It decodes as a result does, with streams and usage. */
    struct stream_view streams[STREAM_COUNT];
    struct usage_view usage;
    struct span value;
    enum verdict verdict;
    double score;               /* Of a job with cases and a verdict. */
    const char *name, *message; /* Of a case. A job with tests may have a message too. */
    bool graded, passed, state_lost, duplicate;
    bool files_truncated, figures_truncated, displays_truncated, data_truncated;
    struct span files_json, deleted_json, cases_json, tests_json, findings_json, access_json;
    struct span displays_json;
    struct span resolved_json;  /* Its packages' exact versions. */
    const char *packages_cache; /* "hit" or "miss". */
    bool has_dependencies;
    struct span restored_json, not_kept_json;
    const char *previous_image;
    const char *checkpoint_skipped;
};

/* `json` must have passed json_check, or be absent. The view points into it and into the arena. */
struct result_view result_view_decode(struct span json, struct arena *arena);

bool result_view_has_error(const struct result_view *result, const char *code);
/* Whether it tells how the compiler or the program did, and not why neither ran to an end. */
bool result_view_has_ending(const struct result_view *result);
/* The program, or else the compiler. */
bool result_view_has_timed_out(const struct result_view *result);
/* The time that counts towards a timeout. */
double usage_view_own_ms(struct usage_view usage);
/* Whether any part was cut. */
bool result_view_is_truncated(const struct result_view *result);

/* A stream as valid UTF-8. */
struct span result_view_text(const struct result_view *result, int stream, struct arena *arena);
/* The bytes that the program wrote to it. */
struct span result_view_bytes(const struct result_view *result, int stream, struct arena *arena);

/* For each member of `files_json`. */
struct file_view {
    const char *path; /* Never NULL. */
    /* Only in a listing. */
    const char *type, *modified, *target, *target_type;
    unsigned mode;
    bool incomplete;

    const char *blob; /* If the content is there, and not in the result. */
    uint64_t size;
    bool omitted;
    struct span base64_json;
};
struct file_view file_view_decode(struct span json, struct arena *arena);
/* Whether it is a folder, or a link to one. */
bool file_view_leads_to_folder(const struct file_view *file);
/* Adds the content, raising the cap as needed. False if the result does not have it. */
MUST_CHECK bool file_view_read(const struct file_view *file, struct buf *content);

/* For each member of `displays_json`: its Markdown, LaTeX, HTML or JSON, if its plain text does no
 * more than name it. Otherwise absent, since stdout or `value` has what there is to read. */
struct span display_view_markup(struct span json, struct arena *arena);

/* For each member of `tests_json`. No text is NULL. */
struct test_view {
    const char *name, *status, *message;
};
struct test_view test_view_decode(struct span json, struct arena *arena);

/* For each member of `findings_json`. */
struct finding_view {
    int64_t line;        /* 0 if it has none. */
    const char *message; /* Never NULL. */
};
struct finding_view finding_view_decode(struct span json, struct arena *arena);

/* For `access_json`: what the job was given outside its sandbox. */
struct access_view {
    bool has_network, has_secrets, has_volumes;
    bool may_write_volumes; /* One of them is not shown as read-only. */
};
struct access_view access_view_decode(struct span json);
