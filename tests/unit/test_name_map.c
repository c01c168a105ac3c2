#include "common/name_map.h"
#include "tests/unit/support.h"

TEST(each_of_many_names_finds_its_own_value)
{
    static char names[5000][16];
    AUTO_ARENA struct arena arena = {0};
    struct name_map map = {0};
    assert_null(name_map_find(&map, "name-0"));

    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        text_format(names[i], sizeof names[i], "name-%zu", i);
        assert_true(name_map_add(&map, names[i], names[i], &arena));
        assert_null(name_map_find(&map, "absent"));
    }

    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        assert_ptr_equal(name_map_find(&map, names[i]), names[i]);
}

TEST(the_first_value_of_a_name_stays)
{
    AUTO_ARENA struct arena arena = {0};
    struct name_map map = {0};
    int values[2] = {0};

    assert_true(name_map_add(&map, "a", &values[0], &arena));
    assert_false(name_map_add(&map, "a", &values[1], &arena));

    assert_ptr_equal(name_map_find(&map, "a"), &values[0]);
}

TEST(letter_case_counts_unless_the_map_ignores_it)
{
    AUTO_ARENA struct arena arena = {0};
    struct name_map exact = {0};
    struct name_map lenient = {.ignores_case = true};
    int value = 0;

    name_map_add(&exact, "Python", &value, &arena);
    name_map_add(&lenient, "Python", &value, &arena);

    assert_null(name_map_find(&exact, "pYTHON"));
    assert_ptr_equal(name_map_find(&lenient, "pYTHON"), &value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_of_many_names_finds_its_own_value),
        cmocka_unit_test(the_first_value_of_a_name_stays),
        cmocka_unit_test(letter_case_counts_unless_the_map_ignores_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
