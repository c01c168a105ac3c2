/* The Connect service filesystem.Filesystem, which lists, describes, makes, moves and removes. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol e2b_filesystem_protocol;
