/* The input is what a hostile kernel reports of a save or a load. */
#include <string.h>

#include "common/utf8.h"
#include "session/saved_state.h"
#include "tests/fuzz/support.h"

static const char *secret = "hunter2-hunter2";

static void require_clean(struct strings names)
{
    for (size_t i = 0; i < names.count; i++) {
        REQUIRE(utf8_is_text(span_of(names.items[i])) &&
                strlen(names.items[i]) <= 200 + strlen("n: "));
        REQUIRE(!strstr(names.items[i], secret));
    }
}

void fuzz(struct span input)
{
    struct strings secrets = {.items = &secret, .count = 1};
    struct error err = {0};
    if (!kernel_report_check(input, secrets, &err))
        REQUIRE(utf8_is_text(span_of(err.message)) && !strstr(err.message, secret));
    AUTO_VARIABLES_REPORT struct variables_report report = {0};
    for (uint64_t id = 0; id < 2; id++)
        kernel_report_add_names(input, &(struct interpreter){.id = id, .name = "n"}, secrets,
                                &report);
    require_clean(report.not_kept);
    require_clean(report.modules);
}
