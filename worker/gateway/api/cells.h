/* Helps the routes that show a session's turns as a notebook's cells. */
#pragma once

#include "job/result_view.h"

/* Adds, to the open object `env`, what keeps displays and tracebacks out of a turn's streams. */
void cell_put_variables(struct buf *env);

/* No span is absent. */
struct cell_error {
    struct span name, value, traceback;
};
/* For a turn whose status is `error`: its exception, or else a SystemExit with its exit code. */
struct cell_error cell_error_of(const struct result_view *turn, struct arena *arena);
