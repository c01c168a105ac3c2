#include "sandbox/preloads.h"
#include "tests/unit/support.h"

#define NUMPY "numpy "
#define PANDAS "numpy pandas "
#define PYPLOT "numpy matplotlib.pyplot "
#define ALL "numpy pandas matplotlib.pyplot "

static struct job job_with(const char *code)
{
    static const char *modules[] = {"numpy", "pandas", "matplotlib.pyplot"};
    static const struct launcher launcher = {.preload = {modules, ARRAY_LEN(modules)}};
    static const struct language language = {.launcher = &launcher};
    return (struct job){.language = &language, .code = span_of(code), .limits.memory_mb = 512};
}

TEST(only_what_is_sure_to_be_imported_is_preloaded)
{
    static const struct {
        const char *code;
        const char *modules;
    } rows[] = {
        {"import numpy as np", NUMPY},
        {"import os, pandas as pd # data", PANDAS},
        {"from numpy.linalg import norm", NUMPY},
        {"from matplotlib import cm, pyplot as plt", PYPLOT},
        {"import os; import matplotlib.pyplot\n\nimport pandas", ALL},
        {"try:\n    # may be missing\n    import pandas\nexcept ImportError:\n    pass", PANDAS},
        {"def f():\n    pass\nimport numpy", NUMPY},
        {"text = 'it\\'s # '\nimport numpy", NUMPY},
        {"import numpy\nos.environ['MPLBACKEND'] = 'svg'\nimport matplotlib.pyplot", NUMPY},
        {"import matplotlib", ""},
        {"import numpy_financial, my.pandas", ""},
        {"from mine import pandas", ""},
        {"# import pandas", ""},
        {"'''\nit's\nimport pandas\n'''", ""},
        {"text = \"x; import pandas\"", ""},
        {"if wanted:\n    import pandas", ""},
        {"if wanted: print(); import pandas", ""},
        {"try:\n    check()\n    import pandas\nexcept Exception:\n    import numpy", ""},
        {"'''unfinished \\", ""},
        {"", ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct job job = job_with(rows[i].code);
        if (strcmp(preloads_choose(&job).text, rows[i].modules) != 0)
            fail_msg("the wrong set for: %s", rows[i].code);
    }
}

TEST(any_text_is_read_within_its_bounds)
{
    static const char *const words[] = {"import ", "from ", "numpy", ",",    "'", "'''",
                                        "\\",      "\n",    " ",     "try:", ";", "#"};
    for (int round = 0; round < 2000; round++) {
        AUTO_BUF struct buf text = {.max = KIB};
        for (size_t count = random_below(12); count; count--)
            buf_add_text(&text, words[random_below(ARRAY_LEN(words))]);
        AUTO_FREE char *code = must_strdup(buf_text(&text));
        struct job job = job_with(code);

        assert_true(!*preloads_choose(&job).text || strstr(code, "numpy"));
    }
}

TEST(each_set_of_the_default_modules_is_kept_ready)
{
    static const char *const expected[] = {"", NUMPY, PANDAS, PYPLOT, ALL};
    struct job job = job_with("");
    struct preload preload;
    for (size_t i = 0; i < ARRAY_LEN(expected); i++) {
        assert_true(preloads_to_warm(&job, i, &preload));
        assert_string_equal(preload.text, expected[i]);
    }
    assert_false(preloads_to_warm(&job, ARRAY_LEN(expected), &preload));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_is_sure_to_be_imported_is_preloaded),
        cmocka_unit_test(any_text_is_read_within_its_bounds),
        cmocka_unit_test(each_set_of_the_default_modules_is_kept_ready),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
