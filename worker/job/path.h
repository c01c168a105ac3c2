#pragma once

#include "common/arena.h"
#include "common/error.h"

/* Resolves "." and ".." in a path that is relative to /sandbox or starts with it. Returns the
 * relative path of something inside, or NULL. */
const char *path_inside_sandbox(const char *path, struct arena *arena, struct error *err);
