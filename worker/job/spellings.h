/* The forms in which a program may print a secret by accident. */
#pragma once

#include "common/arena.h"

/* Each value as it is, as JSON and Python's repr spell it, and each long line of it. */
struct strings spellings_of(struct strings values, struct arena *arena);
