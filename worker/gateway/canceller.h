/* The thread that cancels the jobs whose results nobody will ask for. It works in batches, since a
 * trainer that is stopped leaves thousands at once. */
#pragma once

#include "config/config.h"

struct canceller;

/* Borrows the settings. Connects only when there is work. */
struct canceller *canceller_start(const struct config *config);
/* Gives what is left a last try, for some seconds at most. Accepts NULL. */
void canceller_stop(struct canceller *canceller);

/* `tenant` must last as long as the settings. */
void canceller_add(struct canceller *canceller, const char *tenant, const char *id);
