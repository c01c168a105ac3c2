/* Checks a fork server from outside. It has run the code of whatever it loaded, so its own word
 * counts for nothing. docs/security.md says what it must be. */
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "common/error.h"

/* Whether it has one thread, the ids that keep jobs away from it, and no capability. */
bool server_is_confined(pid_t server);

/* Whether its forks inherit no memory or open file through which one could reach it, or the next.
 * init may not look inside the server, so it looks at a spare, which must be waiting. */
bool server_shares_nothing(pid_t server);

/* What a job can change in the server, whose effective user it shares. Spares would inherit it. */
struct server_scheduling {
    uint64_t attributes[7]; /* A struct sched_attr, which older C libraries do not declare. */
    cpu_set_t cpus;
};

struct server_scheduling server_read_scheduling(pid_t server);
