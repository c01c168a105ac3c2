/* Runs one program for a job: its compiler, its installer, its inspector or the program itself. */
#pragma once

#include "guest/init/init.h"

/* Runs one program to its end, sending its output, and ends every process that it started.
 * Fills the report unless it fails. */
MUST_CHECK bool program_run(struct init *init, struct run *run, struct error *err);

/* Has the spare process read the staged source, and sends its facts. If it gives none, the report
 * has a status other than 0, and the spare is of no more use. */
void program_inspect(struct init *init, struct run *run);
