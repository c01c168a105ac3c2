#include "job/open_request.h"
#include "session/checkpoint_history.h"
#include "session/chunk_cutter.h"
#include "session/not_kept.h"
#include "tests/unit/support.h"

static struct manifest_chunk chunk_of(const char *text)
{
    struct manifest_chunk chunk = {.digest = digest_of(span_of(text)), .size = strlen(text)};
    sha256_sum(span_of(text), chunk.hash);
    return chunk;
}

TEST(a_manifest_comes_back_unless_any_byte_is_cut_or_altered)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf bytes = {0};
    struct manifest_chunk chunks[] = {chunk_of("variables"), chunk_of("files")};
    struct manifest read;
    struct error err = {0};
    manifest_encode(&(struct manifest){.chunks = chunks, .count = 2, .variable_count = 1}, &bytes);

    assert_true(manifest_decode(buf_span(&bytes), &read, &arena, &err));
    assert_int_equal(read.variable_count, 1);
    assert_memory_equal(read.chunks, chunks, sizeof chunks);
    for (size_t at = 0; at < bytes.len; at++) {
        assert_false(manifest_decode((struct span){bytes.data, at}, &read, &arena, &err));
        bytes.data[at] ^= 1;
        assert_false(manifest_decode(buf_span(&bytes), &read, &arena, &err));
        assert_int_equal(err.code, ERR_INVALID);
        bytes.data[at] ^= 1;
    }
}

TEST(a_history_forgets_a_lost_chunk_under_each_of_its_keys)
{
    struct checkpoint_history history = {0};
    struct manifest_chunk lost = chunk_of("lost");
    struct manifest_chunk kept = chunk_of("kept");
    struct digest stamp = digest_of(span_of("stamp"));
    struct known_chunk known[] = {
        {lost.digest, lost}, {stamp, lost}, {kept.digest, kept}, {kept.digest, kept}};
    history_learn(&history, SPAN_OF_STRUCT(known));
    assert_int_equal(history.known.len, 3 * sizeof *known);
    assert_memory_equal(history_find(&history, stamp), &lost, sizeof lost);

    history_forget(&history, SPAN_OF_STRUCT(lost.hash));

    assert_null(history_find(&history, stamp));
    assert_null(history_find(&history, lost.digest));
    assert_non_null(history_find(&history, kept.digest));
    history_free(&history);
}

/* Returns how many bytes lie in chunks that the history lacked, which it then learns. */
static size_t cut_and_learn(struct checkpoint_history *history, struct span stream)
{
    struct chunk_cutter cutter = {0};
    size_t new_bytes = 0;
    while (stream.len) {
        struct span piece = span_take(&stream, 1 + random_below(MIN(stream.len, 100000)));
        while (piece.len) {
            if (!chunk_cutter_take(&cutter, &piece) && (piece.len || stream.len))
                continue;
            struct known_chunk known = {.key = digest_of(buf_span(&cutter.chunk))};
            new_bytes += history_find(history, known.key) ? 0 : cutter.chunk.len;
            history_learn(history, SPAN_OF_STRUCT(known));
            buf_truncate(&cutter.chunk, 0);
        }
    }
    buf_free(&cutter.chunk);
    return new_bytes;
}

TEST(bytes_that_shift_a_stream_change_only_the_chunks_near_them)
{
    AUTO_BUF struct buf stream = {.max = 8 * MIB};
    struct checkpoint_history history = {0};
    add_random_bytes(&stream, span_of("0123456789 .,"), stream.max);

    assert_int_equal(cut_and_learn(&history, buf_span(&stream)), stream.len);
    assert_int_equal(cut_and_learn(&history, buf_span(&stream)), 0);
    buf_drop_front(&stream, 777);
    assert_in_range(cut_and_learn(&history, buf_span(&stream)), 1, MIB);
    history_free(&history);
}

TEST(names_past_the_bound_are_counted)
{
    AUTO_NOT_KEPT struct not_kept names = {0};
    AUTO_BUF struct buf list = {0};
    for (int i = 0; i < 10000; i++)
        not_kept_add(&names, (struct strings){0}, span_of("/sandbox/a-pipe"));

    not_kept_encode(&names, &list);

    char last[48];
    text_format(last, sizeof last, ",\"(and %zu more)\"]", 10001 - json_count(buf_span(&list)));
    assert_contains(buf_text(&list), last);
}

TEST(a_fork_changes_only_the_limits_that_it_names)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf kept = {0};
    AUTO_BUF struct buf message = {0};
    open_request_keep(json_of("{'op':'session.open','session':'a','tenant':'x','language':'bash',"
                              "'fil\\u0065s':[],'limits':{'pids':9,'disk_mb':5},'env':{'A':'b'}}",
                              &arena),
                      &kept);
    struct stored_open stored = {
        .request = buf_span(&kept),
        .fork = json_of("{'from':'s','limits':{'pids':7,'disk_mb':null}}", &arena)};

    open_request_compose(&stored, &(struct job){.tenant = "t", .session = "b"}, &message);

    struct span open = buf_span(&message);
    assert_true(span_is(json_get(json_get(open, "limits"), "pids"), "7"));
    assert_true(span_is(json_get(json_get(open, "limits"), "disk_mb"), "5"));
    assert_true(span_is(json_get(open, "tenant"), "\"t\""));
    assert_non_null(json_get(open, "env").data);
    assert_null(json_get(open, "files").data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_manifest_comes_back_unless_any_byte_is_cut_or_altered),
        cmocka_unit_test(a_history_forgets_a_lost_chunk_under_each_of_its_keys),
        cmocka_unit_test(bytes_that_shift_a_stream_change_only_the_chunks_near_them),
        cmocka_unit_test(names_past_the_bound_are_counted),
        cmocka_unit_test(a_fork_changes_only_the_limits_that_it_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
