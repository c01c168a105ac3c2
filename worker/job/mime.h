#pragma once

#include "common/base.h"

/* By the path's ending; failing that, text/plain if the content is text. */
const char *mime_type(const char *path, struct span content);
