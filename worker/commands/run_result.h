/* Shows a result as if the program had run here. */
#pragma once

#include "common/error.h"

/* The code for a job that did not run, as with `docker run`. */
enum { EXIT_NOT_RUN = 125 };

/* Writes the program's streams, and then what went wrong or was cut. */
void run_result_print(struct span result);
/* Writes the result's files under the folder. */
MUST_CHECK bool run_result_save(struct span result, const char *folder, struct error *err);
int run_result_exit_code(struct span result);
