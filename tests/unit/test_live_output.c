#include "common/utf8.h"
#include "job/live_output.h"
#include "tests/unit/support.h"

#include <cjson/cJSON.h>

struct reader {
    struct live_output live;
    struct buf texts[STREAM_COUNT];
    int count, last_stream;
    bool refuses;
};

static bool take(void *context, struct span message)
{
    struct reader *reader = context;
    if (reader->refuses)
        return false;
    cJSON *piece = cJSON_ParseWithLength(message.data, message.len);
    assert_non_null(piece);
    const char *text = cJSON_GetObjectItem(piece, "text")->valuestring;
    assert_string_equal(cJSON_GetObjectItem(piece, "id")->valuestring, "job");
    assert_int_equal(cJSON_GetObjectItem(piece, "seq")->valueint, reader->count++);
    assert_true(*text && utf8_is_text(span_of(text)) && strlen(text) <= LIVE_TEXT_BYTES);
    bool is_stdout = strcmp(cJSON_GetObjectItem(piece, "stream")->valuestring, "stdout") == 0;
    reader->last_stream = is_stdout ? STREAM_STDOUT : STREAM_STDERR;
    buf_add_text(&reader->texts[reader->last_stream], text);
    cJSON_Delete(piece);
    return true;
}

static void reader_free(struct reader *reader)
{
    live_output_free(&reader->live);
    for (int i = 0; i < STREAM_COUNT; i++)
        buf_free(&reader->texts[i]);
}

#define READER(name, limit)                                                                        \
    __attribute__((cleanup(reader_free))) struct reader name = {                                   \
        .live = live_output_create((struct output_sink){.send = take, .context = &(name)}, "job",  \
                                   limit),                                                         \
        .texts = {{.max = MIB}, {.max = MIB}}}

static const char *printed(const struct reader *reader)
{
    return buf_text(&reader->texts[STREAM_STDOUT]);
}

TEST(the_first_output_goes_at_once_and_later_output_is_gathered)
{
    READER(reader, KIB);
    assert_int_equal(live_output_flush(&reader.live, 1000), INT64_MAX);
    live_output_add(&reader.live, STREAM_STDOUT, span_of("a"));
    assert_int_equal(live_output_flush(&reader.live, 1000), INT64_MAX);
    assert_string_equal(printed(&reader), "a");

    for (int64_t now_ms = 1000; now_ms < 1000 + LIVE_INTERVAL_MS; now_ms++) {
        live_output_add(&reader.live, STREAM_STDOUT, span_of("b"));
        assert_int_equal(live_output_flush(&reader.live, now_ms), 1000 + LIVE_INTERVAL_MS);
    }
    assert_int_equal(reader.count, 1);
    live_output_flush(&reader.live, 1000 + LIVE_INTERVAL_MS);

    assert_int_equal(reader.count, 2);
    assert_int_equal(strlen(printed(&reader)), 1 + LIVE_INTERVAL_MS);
}

TEST(the_stream_that_wrote_first_is_sent_first)
{
    for (int first = 0; first < STREAM_COUNT; first++) {
        READER(reader, KIB);
        live_output_add(&reader.live, first, span_of("early"));
        live_output_add(&reader.live, !first, span_of("late"));

        live_output_flush(&reader.live, 0);

        assert_int_equal(reader.count, 2);
        assert_int_equal(reader.last_stream, !first);
    }
}

TEST(whatever_the_pieces_and_the_limit_a_start_of_whole_characters_arrives)
{
    AUTO_BUF struct buf text = {.max = MIB};
    add_repeated(&text, "aé€😀\"", 20000);
    for (int round = 0; round < 40; round++) {
        size_t limit = 1 + random_below(round % 2 ? 40 : 2 * text.len);
        READER(reader, limit);
        int64_t now_ms = 0;
        for (struct span rest = buf_span(&text); rest.len;) {
            live_output_add(&reader.live, STREAM_STDOUT, take_random_piece(&rest));
            now_ms += (int64_t)random_below((size_t)2 * LIVE_INTERVAL_MS);
            live_output_flush(&reader.live, now_ms);
        }

        live_output_finish(&reader.live);

        assert_true(spans_equal(span_of(printed(&reader)), utf8_head(buf_span(&text), limit)));
    }
}

TEST(an_unfinished_character_waits_without_a_timer_and_is_replaced_at_the_end)
{
    READER(reader, KIB);
    live_output_add(&reader.live, STREAM_STDOUT, BYTES("a\0\xF0\x9F"));
    assert_int_equal(live_output_flush(&reader.live, 0), INT64_MAX);
    assert_string_equal(printed(&reader), "a\uFFFD");

    live_output_finish(&reader.live);

    assert_string_equal(printed(&reader), "a\uFFFD\uFFFD");
}

TEST(a_stream_ends_where_a_message_of_it_was_dropped)
{
    READER(reader, KIB);
    reader.refuses = true;
    live_output_add(&reader.live, STREAM_STDOUT, span_of("dropped"));
    live_output_flush(&reader.live, 0);
    reader.refuses = false;
    reader.count = 1; /* The gap tells the client. */

    live_output_add(&reader.live, STREAM_STDOUT, span_of("later"));
    live_output_add(&reader.live, STREAM_STDERR, span_of("other"));
    live_output_finish(&reader.live);

    assert_string_equal(printed(&reader), "");
    assert_string_equal(buf_text(&reader.texts[STREAM_STDERR]), "other");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_output_goes_at_once_and_later_output_is_gathered),
        cmocka_unit_test(the_stream_that_wrote_first_is_sent_first),
        cmocka_unit_test(whatever_the_pieces_and_the_limit_a_start_of_whole_characters_arrives),
        cmocka_unit_test(an_unfinished_character_waits_without_a_timer_and_is_replaced_at_the_end),
        cmocka_unit_test(a_stream_ends_where_a_message_of_it_was_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
