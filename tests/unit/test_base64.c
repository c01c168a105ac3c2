#include "common/crypto.h"
#include "tests/unit/support.h"

TEST(bytes_survive_a_round_trip)
{
    for (size_t len = 0; len < 200; len++) {
        AUTO_BUF struct buf bytes = {.max = len};
        AUTO_BUF struct buf text = {.max = base64_encoded_size(len)};
        AUTO_BUF struct buf decoded = {.max = len};
        add_random_bytes(&bytes, BYTES("\0\xFF\xFB="), len);
        base64_add(&text, buf_span(&bytes));
        assert_true(base64_decode(&decoded, buf_span(&text)));
        assert_true(spans_equal(buf_span(&decoded), buf_span(&bytes)));
    }
}

TEST(white_space_and_missing_padding_are_fine)
{
    AUTO_BUF struct buf out = {.max = KIB};
    assert_true(base64_decode(&out, span_of(" aGVs\r\nbG8\n")));
    assert_string_equal(buf_text(&out), "hello");
}

TEST(other_faults_are_refused)
{
    const struct span bad[] = {BYTES("a"),     BYTES("aGk=aGk="), BYTES("aG-_"),
                               BYTES("aG==="), BYTES("aG\0k"),    BYTES("é")};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
        AUTO_BUF struct buf out = {.max = KIB};
        assert_false(base64_decode(&out, bad[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_survive_a_round_trip),
        cmocka_unit_test(white_space_and_missing_padding_are_fine),
        cmocka_unit_test(other_faults_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
