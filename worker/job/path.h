/* Checks the paths and the image names that a job gives. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

/* Resolves "." and ".." in a path that is relative to /sandbox or starts with it. Returns the
 * relative path of something inside, or NULL. */
const char *path_inside_sandbox(const char *path, struct arena *arena, struct error *err);

/* The same, but a path in one of OUTPUT_FOLDERS is allowed too, and stays absolute. */
const char *path_of_output(const char *path, struct arena *arena, struct error *err);

/* For a session's file, where "~" is the home folder. A path in /sandbox becomes relative, and that
 * folder itself ".". Any other is absolute, and init decides whether a step may reach it. */
const char *path_in_session(const char *path, struct arena *arena, struct error *err);
/* A copy of a resolved path, that does not start in the home folder if its first name is "~". */
const char *path_as_literal(const char *path, struct arena *arena);

/* The part of an entry's path below the listed folder. Empty for one from another folder. */
const char *path_in_listing(const char *path, const char *folder);

/* Patterns for tools' own records, which are many, change at each use, and interest nobody who has
 * not asked. The list ends with NULL. */
extern const char *const tool_folder_patterns[];
bool path_is_in_tool_folder(const char *path);

/* As strcmp, but "a" is followed at once by "a/b". It is the order of a listing. */
int path_compare(const char *left, const char *right);

/* An image's name becomes part of a URL's path. The engine would follow "..", and so answer for
 * another image than the one permitted. */
MUST_CHECK bool path_check_image_name(const char *name, struct error *err);
