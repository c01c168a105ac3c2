#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>
#include <stdlib.h>

#include "batch/splitter.h"

enum { MAX_ENTRY = 40 };

/* Lists the entries as LINE:TEXT|, when the input comes `step` bytes at a time. */
static struct buf split(struct span input, size_t step)
{
    struct buf list = {.max = 64 * KIB};
    struct splitter *splitter = splitter_create(MAX_ENTRY);
    struct error err = {0};
    struct batch_entry entry;
    enum split outcome = SPLIT_NEEDS_INPUT;
    while (outcome == SPLIT_NEEDS_INPUT) {
        size_t len = MIN(step, input.len);
        splitter_feed(splitter, (struct span){input.data, len});
        input = (struct span){input.data + len, input.len - len};
        while ((outcome = splitter_next(splitter, &entry, &err)) == SPLIT_ENTRY) {
            buf_printf(&list, "%" PRIu64 ":", entry.line);
            buf_add_span(&list, entry.kind == ENTRY_TOO_LONG ? span_of("long") : entry.text);
            buf_add_text(&list, "|");
        }
    }
    if (outcome == SPLIT_FAILED)
        buf_add_text(&list, "failed");
    splitter_free(splitter);
    return list;
}

static void finds_entries_and_their_lines(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{}\r\n\r\n{\"a\":\"}\\\"{\"}", "1:{}|3:{\"a\":\"}\\\"{\"}|"},
        {"[{},\n {\"a\":[1,{}]}, 5]", "1:{}|2:{\"a\":[1,{}]}|2:5|"},
        {"{\n\"a\":\n{}\n}\n{}", "1:{\n\"a\":\n{}\n}|5:{}|"},
        {"[INFO] started\n{}", "1:[INFO] started|2:{}|"},
        {"{} junk\n{},\"a\":1}\n", "1:{} junk|2:{},\"a\":1}|"},
        {"{\"a\":\"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\"}\n{}", "1:long|2:{}|"},
        {"\xFF\xFE{", "failed"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUF struct buf list = split(span_of(cases[i][0]), SPLITTER_CHUNK);
        assert_string_equal(buf_text(&list), cases[i][1]);
    }
}

static void where_reads_end_makes_no_difference(void **state)
{
    (void)state;
    static const char *const pieces[] = {"{",  "}",    "[", "]", ",",       ":",    "\"",
                                         "\\", "\r\n", " ", "a", "{\"a\":", "{}\n", "\xEF\xBB\xBF"};
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        AUTO_BUF struct buf input = {.max = KIB};
        for (int count = 1 + rand_r(&seed) % 30; count > 0; count--)
            buf_add_text(&input, pieces[(size_t)rand_r(&seed) % ARRAY_LEN(pieces)]);
        AUTO_BUF struct buf whole = split(buf_span(&input), SPLITTER_CHUNK);
        AUTO_BUF struct buf trickled = split(buf_span(&input), 1 + (size_t)round % 3);
        assert_string_equal(buf_text(&trickled), buf_text(&whole));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_entries_and_their_lines),
        cmocka_unit_test(where_reads_end_makes_no_difference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
