/* --save: writes a result's files into a folder. */
#pragma once

#include "common/base.h"

/* Writes all that it can, with a note for each that it cannot. Returns false if a write failed. */
MUST_CHECK bool save_files(struct span result, const char *folder);
