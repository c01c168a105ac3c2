/* The names of the containers that this process is using, so that a sweep can tell them from
 * those that it failed to remove. Safe from any thread. */
#pragma once

#include <stdbool.h>

/* Borrows the name until it is removed, by the same pointer. */
void live_containers_add(const char *name);
void live_containers_remove(const char *name);
bool live_containers_has(const char *name);
