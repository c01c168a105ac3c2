/* Matches paths and names against shell patterns. */
#pragma once

#include "common/base.h"

/* Matches a relative path. `*`, `?` and `[...]` stay within one part of the path, and a part
 * that is `**` stands for any number of parts. Takes time in proportion to the product of the
 * two lengths at worst. */
bool glob_matches_path(const char *pattern, const char *path);

/* Whether any of the shell patterns matches the whole text. */
bool glob_any_matches(struct strings patterns, const char *text);

/* Whether the path is the folder, or lies in it. */
bool path_is_within(const char *path, const char *folder);
