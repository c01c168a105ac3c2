#pragma once

#include "guest/init/link.h"
#include "guest/init/stage.h"

/* Sends a finished run's reports, figures and changed files. No process of the job may be left,
 * so nothing can swap a path meanwhile. Returns false if some files were left out. */
bool collect_outputs(struct link *link, struct stage *stage, const struct run_request *request,
                     struct span fields);
