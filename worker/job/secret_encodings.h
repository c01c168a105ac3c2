/* Lists the forms in which a program may print a secret by accident. */
#pragma once

#include "common/arena.h"

/* Each value as it is, as JSON, Python's repr and a URL spell it, and each long line of it. The
 * same for the passwords within a value that is a URL or a JSON object. */
struct strings secret_encodings_of(struct strings values, struct arena *arena);
