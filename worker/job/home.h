/* A session that is opened with `home` has that one folder in place of WORK_FOLDER and HOME_FOLDER.
 * A step is decoded before its session is known, so its paths are put right afterwards. */
#pragma once

#include "job/job.h"

#define HOME_PARENT "/home/"
enum { MAX_HOME_NAME = 32, HOME_SIZE = sizeof HOME_PARENT + MAX_HOME_NAME };

MUST_CHECK bool home_check(const char *path, struct error *err);

/* Gives a step its session's home, and has the step's paths lead there. Empty changes nothing. */
void home_apply(struct job *step, const char *home);
