/* What E2B's routes for files share: their paths, and the steps that they send. */
#pragma once

#include "gateway/pending_jobs.h"

/* A path as E2B takes it: absolute, or from the home folder. Returns it absolute and without "." or
 * "..", or NULL. */
const char *e2b_path_resolve(struct span path, struct arena *arena, struct error *err);
/* The absolute form of a path in a result. */
const char *e2b_path_of_result(const char *path, struct arena *arena);
/* Its last part. */
const char *e2b_path_name(const char *path);

/* How much of a file one step carries. */
size_t e2b_file_piece_bytes(const struct request *request);

/* Whether the step failed with that `error.reason`. */
bool e2b_file_step_has_reason(const struct result_view *result, const char *reason);
/* Whether the step succeeded. If not, it answers the request. */
MUST_CHECK bool e2b_file_step_check(struct request *request, const struct result_view *result);
/* The first of a result's files. */
struct file_view e2b_file_step_entry(const struct result_view *result, struct arena *arena);
