#pragma once

#include "guest/init/init.h"

/* Runs one program to its end, sending its output, and ends every process that it started.
 * Fills the report unless it fails. */
MUST_CHECK bool run_program(struct init *init, struct run *run, struct error *err);

/* Has the spare process read the staged source, and sends its facts. If it gives none, the report
 * has a status other than 0, and the spare is of no more use. */
void run_inspector(struct init *init, struct run *run);
