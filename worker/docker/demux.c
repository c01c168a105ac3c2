#include "docker/demux.h"

#include <endian.h>
#include <string.h>

enum { STDOUT_STREAM = 1, LAST_STREAM = 3 };

bool demux_add(struct demux *demux, struct span bytes, struct buf *out, struct buf *other,
               struct error *err)
{
    while (bytes.len) {
        size_t used = 1;
        if (demux->payload_left) {
            used = MIN(demux->payload_left, bytes.len);
            demux->payload_left -= (uint32_t)used;
            if (demux->header[0] != STDOUT_STREAM)
                buf_add_rolling(other, (struct span){bytes.data, used});
            else if (!buf_add(out, bytes.data, used))
                return error_set(err, ERR_SYSTEM, "the container sent too much at once");
        } else if (demux->header_len == 0 && (bytes.data[0] < 1 || bytes.data[0] > LAST_STREAM)) {
            /* Some of the engine's errors come as plain text. */
            return error_set(err, ERR_SYSTEM, "Docker sent: %.*s", (int)MIN(bytes.len, 300),
                             bytes.data);
        } else {
            demux->header[demux->header_len++] = (uint8_t)bytes.data[0];
        }
        if (demux->header_len == sizeof demux->header) {
            memcpy(&demux->payload_left, demux->header + 4, 4);
            demux->payload_left = be32toh(demux->payload_left);
            demux->header_len = 0;
        }
        bytes = (struct span){bytes.data + used, bytes.len - used};
    }
    return true;
}
