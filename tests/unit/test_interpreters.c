#include "session/interpreters.h"

#include "common/json.h"
#include "common/json_write.h"
#include "job/package.h"
#include "session/saved_interpreters.h"
#include "tests/unit/support.h"

static const struct launcher node = {.threads = 12};
static const struct language javascript = {.name = "javascript", .launcher = &node};
static const struct language bash = {.name = "bash"};

static struct interpreter *add(struct interpreter_table *table, const char *name,
                               const struct language *language)
{
    return interpreters_add(table, (struct interpreter){.name = name, .language = language});
}

TEST(a_removal_keeps_the_order_and_no_id_is_used_again)
{
    struct interpreter_table table = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    AUTO_ARENA struct arena arena = {0};
    add(&table, "own", &javascript);
    add(&table, "a", &javascript);
    add(&table, "b", &bash);

    interpreters_remove(&table, interpreters_find(&table, "a"));
    add(&table, "a", &javascript);

    assert_int_equal(interpreters_count_threads(&table), 1 + 13);
    struct interpreter_copies copies = interpreters_copy(&table, &arena);
    interpreters_free(&table);
    assert_int_equal(copies.count, 3);
    assert_string_equal(copies.items[1].name, "b");
    assert_int_equal(copies.items[2].id, 3);
}

static bool read_saved(struct span text, struct saved_interpreters *saved, struct arena *arena)
{
    struct error err = {0};
    struct span array = {0};
    assert_true(json_check(text, &array, &err));
    return saved_interpreters_read(array, saved, arena, &err);
}

TEST(a_saved_list_is_read_back_unless_it_is_empty_too_long_or_incomplete)
{
    struct saved_interpreter items[MAX_KERNELS + 1];
    for (size_t i = 0; i < ARRAY_LEN(items); i++)
        items[i] = (struct saved_interpreter){
            .name = "\"", .language = "bash", .cwd = i ? "/a b" : NULL, .state_bytes = i << 32};
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {.max = MIB};
    struct saved_interpreters read;

    saved_interpreters_put(&text, NULL, (struct saved_interpreters){items, MAX_KERNELS});
    assert_true(read_saved(buf_span(&text), &read, &arena));
    assert_null(read.items[0].cwd);
    assert_string_equal(read.items[2].cwd, "/a b");
    assert_int_equal(read.items[2].state_bytes, UINT64_C(2) << 32);

    buf_truncate(&text, 0);
    saved_interpreters_put(&text, NULL, (struct saved_interpreters){items, ARRAY_LEN(items)});
    assert_false(read_saved(buf_span(&text), &read, &arena));
    assert_false(read_saved(span_of("[]"), &read, &arena));
    assert_false(read_saved(span_of("[{\"name\":\"a\"}]"), &read, &arena));
}

TEST(an_exact_version_belongs_to_one_installer)
{
    const char *exact[] = {"six==1.16.0", "@types/node@22.1.0", "ms@2.1.3", "torch==2.4.0+cpu"};
    struct strings all = {.items = exact, .count = ARRAY_LEN(exact)};
    AUTO_ARENA struct arena arena = {0};

    struct strings of_pip = packages_in_syntax(SYNTAX_PIP, all, &arena);
    struct strings of_npm = packages_in_syntax(SYNTAX_NPM, all, &arena);

    assert_int_equal(of_pip.count, 2);
    assert_string_equal(of_pip.items[1], exact[3]);
    assert_int_equal(of_npm.count, 2);
    assert_string_equal(of_npm.items[0], exact[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_removal_keeps_the_order_and_no_id_is_used_again),
        cmocka_unit_test(a_saved_list_is_read_back_unless_it_is_empty_too_long_or_incomplete),
        cmocka_unit_test(an_exact_version_belongs_to_one_installer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
