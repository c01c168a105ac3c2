/* Checks and normalises the names of packages, as jobs and installers spell them. */
#pragma once

#include "common/arena.h"
#include "config/packages.h"

enum { MAX_PACKAGES = 500, PACKAGE_SIZE = 256 };

/* A name with optional versions, in one spelling, so that equal requests share a cache entry.
 * Refuses anything else that an installer would take: a URL, a path, a flag. NULL on failure. */
const char *package_normalise(enum package_syntax syntax, const char *text, struct arena *arena,
                              struct error *err);
/* Each in place. An installer of NULL takes no packages. */
MUST_CHECK bool packages_normalise(const struct installer *installer, struct strings packages,
                                   struct arena *arena, struct error *err);

/* Of exact versions from several installers: those in this syntax, normalised. */
struct strings packages_in_syntax(enum package_syntax syntax, struct strings exact,
                                  struct arena *arena);

/* The name at the start of a normalised text. */
struct span package_name(const char *package);
bool packages_have_name(struct strings packages, struct span name);
