/* Checks the kernel's routes and neighbours for traces of a job's traffic. */
#pragma once

#include "common/error.h"

/* Fails if a route has an exception, such as a path's MTU or a redirect, or if any neighbour but a
 * gateway is known. Both name hosts that a job chose. It also fails if it cannot tell. */
MUST_CHECK bool routing_tables_check_clean(struct error *err);
