#include "job/secret_encodings.h"
#include "session/held_secrets.h"
#include "tests/unit/support.h"

static const char *secret = "it's\n100%\\";

/* A byte at a time, so that the secret lies across pieces. */
static struct strings list_held(struct strings values, struct span saved, struct arena *arena)
{
    struct held_secrets held = held_secrets_watch(values);
    while (saved.len)
        held_secrets_scan(&held, span_take(&saved, 1));
    struct strings listed = held_secrets_list(&held, arena);
    held_secrets_free(&held);
    return listed;
}

TEST(a_secret_is_found_however_it_is_quoted_and_is_listed_once)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings values =
        secret_encodings_of((struct strings){.items = &secret, .count = 1}, &arena);
    const struct span spellings[] = {span_of(secret), BYTES("x=$'it\\'s\\n100%\\\\'"),
                                     BYTES("i\0t\0'\0s\0\n\0001\0000\0000\0%\0\\\0")};

    for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
        struct strings listed = list_held(values, spellings[i], &arena);
        struct strings masked = {0};
        held_secrets_mask_too(listed, &masked, &arena);

        assert_int_equal(listed.count, 1);
        assert_int_equal(masked.count, values.count);
        assert_string_equal(masked.items[0], secret);
    }
}

TEST(a_secret_that_was_not_saved_is_not_listed)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings values = {.items = &secret, .count = 1};

    assert_int_equal(list_held(values, BYTES("it's\n10 0%\\"), &arena).count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_found_however_it_is_quoted_and_is_listed_once),
        cmocka_unit_test(a_secret_that_was_not_saved_is_not_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
