/* The names of the containers that this process's sandboxes have, so that a sweep can tell them
 * from those that could not be removed. Safe from any thread. */
#pragma once

#include "common/base.h"

/* Borrows the name until it is removed, by the same address. */
void live_names_add(const char *name);
void live_names_remove(const char *name);
bool live_names_have(const char *name);
