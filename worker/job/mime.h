/* Guesses the media type of a job's output file. */
#pragma once

#include "common/base.h"

/* By the path's ending; failing that, text/plain if the content is text. */
const char *mime_type(const char *path, struct span content);
