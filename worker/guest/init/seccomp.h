/* Refuses the system calls that leave state in the kernel which init can neither clear nor see.
 * docs/security.md lists them. */
#pragma once

#include "common/error.h"

/* Binds init and every process that it starts, on top of the engine's own filter. */
MUST_CHECK bool seccomp_install(struct error *err);
