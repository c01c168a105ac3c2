/* What init does when a program runs it with INSTALL_OPTION: see guest/install_protocol.h. */
#pragma once

#include "common/base.h"

/* Returns the exit code. */
int install_client_run(struct strings words);
