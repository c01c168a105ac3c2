/* Finds what a job has left in the network namespace. init has no right to clear any of it. */
#pragma once

#include "common/error.h"

/* Call it before each job, when init and the launcher hold the same sockets as at the first call.
 * That one only takes note. After a failure, the container must serve no further job. */
MUST_CHECK bool network_check_clean(struct error *err);
/* For a container that will serve no job, whose network may be the host's. */
void network_stop_checking(void);
