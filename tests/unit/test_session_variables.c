#include "session/session.h"
#include "tests/unit/support.h"

static struct strings one(const char **text)
{
    return (struct strings){.items = text, .count = 1};
}

TEST(placeholders_are_filled_in_the_languages_variables_alone)
{
    const char *of_language = "SIZES={heap_mb} {stack_kb}";
    const char *of_job = "MINE={heap_mb}";
    const char *of_secret = "SECRET={heap_mb}";
    struct language language = {.name = "jvm", .env = one(&of_language)};
    struct job job = {.tenant = "ann", .session = "s", .language = &language, .env = one(&of_job)};
    struct sandbox_spec spec = {.memory_mb = 512};

    struct session *session = session_create(&job, &spec, one(&of_secret), (struct strings){0});

    assert_int_equal(session->variables.count, 3);
    assert_string_equal(session->variables.items[0], "SIZES=460 393216");
    assert_string_equal(session->variables.items[1], of_job);
    assert_string_equal(session->variables.items[2], of_secret);
    session_destroy(session, &(struct sandbox_host){0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(placeholders_are_filled_in_the_languages_variables_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
