/* The input is a process's stream. Its first two bytes say how much init keeps, and how much is
 * written between two reads. */
#include "common/utf8.h"
#include "guest/output_ring.h"
#include "job/process_output.h"
#include "tests/fuzz/support.h"

#define SECRET "sk-secret"

static const char *secret_items[] = {SECRET};
static const struct strings secrets = {.items = secret_items, .count = 1};

struct reader {
    struct output_ring ring;
    uint64_t read_to, lost_bytes;
    struct buf text;
};

static void read_ring(struct reader *reader, bool is_last, bool is_text)
{
    const struct output_ring *ring = &reader->ring;
    uint64_t from = MAX(reader->read_to, output_ring_start(ring));
    AUTO_BUF struct buf bytes = {.max = ring->capacity};
    while (from + bytes.len < ring->written)
        REQUIRE(buf_add_span(&bytes, output_ring_piece(ring, from + bytes.len, ring->written)));
    struct output_window window = {
        .bytes = buf_span(&bytes), .follows_loss = from > reader->read_to, .is_last = is_last};
    AUTO_BUF struct buf piece = {0};
    struct output_taken taken = process_output_take(secrets, &window, &piece);
    REQUIRE(!piece.overflowed && taken.skipped <= taken.used && taken.used <= bytes.len);
    REQUIRE(!is_text || utf8_is_text(buf_span(&piece)));
    reader->lost_bytes += from - reader->read_to + taken.skipped;
    reader->read_to = from + taken.used;
    if (window.follows_loss)
        buf_add_text(&reader->text, "\n");
    buf_add_span(&reader->text, buf_span(&piece));
}

void fuzz(struct span input)
{
    if (input.len < 2)
        return;
    struct span sizes = take_bytes(&input, 2);
    struct reader reader = {
        .ring.capacity = process_output_kept_bytes(secrets, (unsigned char)sizes.data[0]),
        .text.max = SIZE_MAX / 2,
    };
    for (struct span rest = input; rest.len;) {
        size_t len = MIN((size_t)(unsigned char)sizes.data[1] + 1, rest.len);
        output_ring_add(&reader.ring, take_bytes(&rest, len));
        read_ring(&reader, rest.len == 0, utf8_is_text(input));
    }

    REQUIRE(reader.read_to == input.len);
    REQUIRE(!memmem(buf_text(&reader.text), reader.text.len, SECRET, strlen(SECRET)));
    if (!reader.lost_bytes && !memmem(input.data, input.len, SECRET, strlen(SECRET)))
        REQUIRE(same_bytes(buf_span(&reader.text), input));
    output_ring_free(&reader.ring);
    buf_free(&reader.text);
}
