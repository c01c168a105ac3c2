/* The input is the file of a batch. */
#include <inttypes.h>

#include "batch/splitter.h"
#include "tests/fuzz/support.h"

enum { MAX_ENTRY_BYTES = 200 };

static void require_from_input(struct span input, const struct batch_entry *entry)
{
    REQUIRE(entry->line >= 1 && entry->column >= 1);
    if (entry->kind == ENTRY_WHOLE)
        REQUIRE(entry->text.len && entry->text.len <= MAX_ENTRY_BYTES &&
                memmem(input.data, input.len, entry->text.data, entry->text.len));
}

/* Lists the entries that it finds when the input comes `step` bytes at a time. Returns how many
 * there are, or -1 if it refuses the input. */
static long split(struct span input, size_t step, struct buf *list)
{
    struct splitter *splitter = splitter_create(MAX_ENTRY_BYTES);
    struct batch_entry entry;
    struct error err = {0};
    enum split outcome = SPLIT_NEEDS_INPUT;
    long count = 0;
    for (struct span rest = input; outcome == SPLIT_NEEDS_INPUT;) {
        splitter_feed(splitter, take_bytes(&rest, step));
        for (; (outcome = splitter_next(splitter, &entry, &err)) == SPLIT_ENTRY; count++) {
            require_from_input(input, &entry);
            buf_printf(list, "|%d %" PRIu64 ":%" PRIu64 " ", entry.kind, entry.line, entry.column);
            if (entry.kind == ENTRY_WHOLE)
                buf_add_span(list, entry.text);
        }
    }
    splitter_free(splitter);
    return outcome == SPLIT_FAILED ? -1 : count;
}

static bool is_array_of_objects(struct span input, struct span *array)
{
    struct error err = {0};
    bool is = json_check(input, array, &err) && json_type_of(*array) == JSON_ARRAY;
    for (struct json_members member = {.rest = *array}; is && json_next(&member);)
        is = json_type_of(member.value) == JSON_OBJECT && member.value.len < MAX_ENTRY_BYTES;
    return is;
}

void fuzz(struct span input)
{
    AUTO_BUF struct buf at_once = {.max = MIB};
    AUTO_BUF struct buf trickled = {.max = MIB};
    long count = split(input, SPLITTER_CHUNK, &at_once);
    REQUIRE(split(input, 1 + input.len % 7, &trickled) == count);
    REQUIRE(same_bytes(buf_span(&trickled), buf_span(&at_once)));
    struct span array = {0};
    if (is_array_of_objects(input, &array))
        REQUIRE(count == (long)json_count(array));
}
