/* /files downloads and uploads a sandbox's files, a piece at a time. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol e2b_files_protocol;
