/* Keeps the files that init writes from using up the container's memory, which would have the
 * kernel kill the session's interpreter, and then init. */
#pragma once

#include "common/base.h"

/* What a file, a link or a folder takes beside its content. */
enum { FILE_OVERHEAD_BYTES = 6 * 1024 };

/* Whether a tmpfs may grow by that much now. If not, errno is ENOMEM. */
MUST_CHECK bool file_memory_has_room(uint64_t bytes);
