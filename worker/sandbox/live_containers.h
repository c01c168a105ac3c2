/* The names of the containers that this process is using, so that a sweep can tell them from
 * those that it failed to remove. Safe from any thread. */
#pragma once

#include <stdbool.h>

/* Borrows the name until it is removed, by the same pointer. */
void roster_add(const char *name);
void roster_remove(const char *name);
bool roster_has(const char *name);
