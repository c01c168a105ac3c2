/* Prepares the folders where a job may write, and checks that the engine has added no others. */
#pragma once

#include "common/error.h"

/* Gives each its mode, once, before any job. Fails if a job could write to any other folder that no
 * FIELD_KEPT names: the reset would miss that. */
MUST_CHECK bool writable_folders_prepare(struct span fields, struct error *err);
