/* The variables that give a job's programs sandq's pip and npm, and a session's their imports. */
#pragma once

#include "guest/frame.h"

void package_variables_prepare(const struct setup_request *request);
/* For a child that is to become a program of the job's. A launcher or a kernel puts the packages'
 * commands on its PATH by itself: Python would take the `python3` among them for its own. */
void package_variables_set(bool is_interpreter);
