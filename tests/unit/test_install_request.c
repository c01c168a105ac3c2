#include "deps/install_request.h"
#include "tests/unit/support.h"

#define LISTS                                                                                      \
    "installers = { pip = { deny = [\"torch*\"]; };"                                               \
    " npm = { more_packages = [\"chalk=chalk@4\"]; }; };"

/* `words` are separated by "|". Returns the packages chosen, or the refusal. */
static const char *choose_with(const char *settings, const char *installer_name, const char *words)
{
    static char answer[KIB];
    AUTO_ARENA struct arena arena = {0};
    struct config config;
    struct error err = {0};
    assert_true(load_config_text(&config, span_of(settings), NULL, &err));
    const struct installer *installer = NULL;
    for (size_t i = 0; i < config.installers.count; i++)
        if (strcmp(((const struct installer *)config.installers.items[i])->name, installer_name) ==
            0)
            installer = config.installers.items[i];
    char *bytes = arena_copy(&arena, span_of(words));
    for (char *at = strchr(bytes, '|'); at; at = strchr(at + 1, '|'))
        *at = '\0';

    struct install_request request;
    struct package_set set = {0};
    AUTO_BUF struct buf chosen = {.max = KIB};
    if (!install_request_parse((struct span){bytes, strlen(words) + 1}, &request, &arena, &err) ||
        !install_request_choose(&request, &config, installer, &set, &err))
        buf_printf(&chosen, "refused: %s", err.message);
    else
        for (size_t i = 0; i < package_set_size(&set); i++)
            buf_printf(&chosen, "%s%s", i ? "|" : "",
                       set.required.count ? set.required.items[i] : set.optional.items[i]);
    text_format(answer, sizeof answer, "%s", buf_text(&chosen));
    package_set_free(&set);
    config_free(&config);
    return answer;
}

static const char *choose(const char *words)
{
    return choose_with(LISTS, starts_with(words, "npm") ? "npm" : "pip", words);
}

TEST(listed_packages_are_allowed_in_any_spelling)
{
    assert_string_equal(choose("pip|install|PyYAML|Python_Docx>=1.1,<2|uvicorn[standard]==0.30.*"),
                        "python-docx>=1.1,<2|pyyaml|uvicorn[standard]==0.30.*");
    assert_string_equal(choose("pip|try|pdfminer.six>20231228|rich==14.0.0rc1"),
                        "pdfminer-six>20231228|rich==14.0.0rc1");
    assert_string_equal(choose("npm|install|lodash@^4.17.21|@faker-js/faker@latest|ms@2.x"),
                        "@faker-js/faker@latest|lodash@^4.17.21|ms@2.x");
}

TEST(one_unlisted_name_refuses_all_with_the_way_out)
{
    const char *answer = choose("pip|install|tabulate|made-up|sklearn|opencv-python");

    assert_contains(answer, "refused: ");
    assert_contains(answer, "not made-up, sklearn (try scikit-learn), opencv-python (try "
                            "opencv-python-headless).");
    assert_contains(answer, "`dependencies`");
    assert_contains(choose("npm|install|lodash.merge"), "not lodash.merge.");
}

TEST(versions_and_extras_carry_no_text)
{
    static const char *const requests[] = {
        "pip|install|tabulate==1+hunter2",
        "pip|install|tabulate===hunter2",
        "pip|install|tabulate==4111111111111111",
        "pip|install|tabulate==1.2.3.4.5.6.7.8.9.1.2.3.4.5.6.7.8.9.1.2.3",
        "pip|install|tabulate[aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]",
        "npm|install|lodash@hunter2",
        "npm|install|lodash@1.0.0-hunter2",
    };
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        assert_contains(choose(requests[i]), "refused: code can ask only for");
    assert_contains(choose("npm|install|lodash@npm:other"), "a URL, a path or a flag");
    assert_contains(choose("pip|install|--index-url=x"), "a URL, a path or a flag");
}

TEST(the_lists_limit_on_a_version_still_holds)
{
    assert_string_equal(choose("pip|install|PuLP"), "pulp<4");
    assert_string_equal(choose("pip|install|pulp>=2.8|tokenizers[dev]"),
                        "pulp>=2.8,<4|tokenizers[dev]<1");
    assert_string_equal(choose("npm|install|chalk@latest"), "chalk@4");
    assert_string_equal(choose("npm|install|chalk@^5"), "chalk@^5 4");
    assert_contains(choose("npm|install|chalk@1 - 5"), "refused: code can install only chalk@4");
}

TEST(an_import_gets_its_listed_package_or_nothing)
{
    assert_string_equal(choose("pip|import|ruamel.yaml.main"), "ruamel-yaml");
    assert_string_equal(choose("pip|import|made_up"), "");
    assert_string_equal(choose("pip|import|torch"), "");
}

TEST(the_operators_settings_decide)
{
    const char *any = LISTS "dependencies = { automatic = \"any\"; };";
    const char *none = "dependencies = { automatic = \"none\"; };";

    assert_contains(choose("pip|install|TorchVision"), "denies the package torchvision");
    assert_contains(choose_with(any, "pip", "pip|install|torch-x"), "denies the package torch-x");
    assert_string_equal(choose_with(any, "pip", "pip|install|Made_Up==1"), "made-up==1");
    assert_contains(choose_with(none, "pip", "pip|install|tabulate"), "not tabulate.");
}

TEST(only_the_sessions_own_installer_serves)
{
    assert_contains(choose_with("", "pip", "npm|install|lodash"), "Open a JavaScript session");
    assert_contains(choose_with("", "none", "pip|install|tabulate"), "Open a Python session");
}

TEST(a_malformed_request_is_refused)
{
    AUTO_BUF struct buf many = {.max = MIB};
    buf_add_text(&many, "pip|install");
    add_repeated(&many, "|six", MAX_PACKAGES + 1);

    assert_contains(choose(buf_text(&many)), "over 500 packages");
    assert_contains(choose("pip|install"), "malformed");
    assert_contains(choose("pip|remove|six"), "malformed");
    assert_contains(choose("pip|install|\xff"), "not UTF-8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(listed_packages_are_allowed_in_any_spelling),
        cmocka_unit_test(one_unlisted_name_refuses_all_with_the_way_out),
        cmocka_unit_test(versions_and_extras_carry_no_text),
        cmocka_unit_test(the_lists_limit_on_a_version_still_holds),
        cmocka_unit_test(an_import_gets_its_listed_package_or_nothing),
        cmocka_unit_test(the_operators_settings_decide),
        cmocka_unit_test(only_the_sessions_own_installer_serves),
        cmocka_unit_test(a_malformed_request_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
