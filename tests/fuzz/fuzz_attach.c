/* The input is a byte for the size of each read, then the engine's attach stream. */
#include "docker/demux.h"
#include "tests/fuzz/support.h"

enum { HEADER_BYTES = 8, STDOUT_STREAM = 1, LAST_STREAM = 3, OTHER_BYTES = 64 };

/* The format, read the plain way: with the whole stream at hand. */
static bool split_at_once(struct span stream, struct buf *out, struct buf *other)
{
    while (stream.len) {
        struct span taken = take_bytes(&stream, HEADER_BYTES);
        const uint8_t *header = (const uint8_t *)taken.data;
        if (header[0] < STDOUT_STREAM || header[0] > LAST_STREAM)
            return false;
        size_t len = 0;
        for (size_t i = 4; i < taken.len; i++)
            len = len << 8 | header[i];
        buf_add_span(header[0] == STDOUT_STREAM ? out : other, take_bytes(&stream, len));
    }
    return true;
}

void fuzz(struct span input)
{
    if (!input.len)
        return;
    size_t step = 1 + (size_t)(uint8_t)*take_bytes(&input, 1).data;
    AUTO_BUF struct buf expected_out = {.max = MIB};
    AUTO_BUF struct buf expected_other = {.max = MIB};
    bool well_formed = split_at_once(input, &expected_out, &expected_other);

    AUTO_BUF struct buf out = {.max = MIB};
    AUTO_BUF struct buf other = {.max = OTHER_BYTES};
    struct demux demux = {0};
    struct error err = {0};
    bool ok = true;
    while (ok && input.len)
        ok = demux_add(&demux, take_bytes(&input, step), &out, &other, &err);

    REQUIRE(ok == well_formed);
    REQUIRE(same_bytes(buf_span(&out), buf_span(&expected_out)));
    REQUIRE(other.len >= MIN(expected_other.len, OTHER_BYTES / 2));
    struct span end = buf_span(&expected_other);
    take_bytes(&end, end.len - other.len);
    REQUIRE(same_bytes(buf_span(&other), end));
}
