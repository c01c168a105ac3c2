/* Splits the engine's attach stream into a container's stdout and its other output. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* Start with {0}. The stream may arrive in pieces of any size. */
struct demux {
    uint8_t header[8];
    size_t header_len;
    uint32_t payload_left;
};

/* `other` keeps the end of stderr and of the engine's own error messages. */
MUST_CHECK bool demux_add(struct demux *demux, struct span bytes, struct buf *out,
                          struct buf *other, struct error *err);
