/* The input is a byte that sets the space, and then a kernel's report of its displays. */
#include "common/json_write.h"
#include "job/displays.h"
#include "job/result_view.h"
#include "job/secret_mask.h"
#include "tests/fuzz/support.h"

void fuzz(struct span input)
{
    if (!input.len)
        return;
    size_t space = 4 * (size_t)(uint8_t)*take_bytes(&input, 1).data;
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    execution.displays = (struct span){arena_copy(&execution.arena, input), input.len};
    const char *secret = "hunter2";
    mask_reports((struct strings){.items = &secret, .count = 1}, false, &execution);

    AUTO_BUF struct buf out = {.max = MIB};
    json_open_object(&out, NULL);
    displays_put(&out, &execution, space);
    json_close_object(&out);

    REQUIRE(out.len <= space + strlen("{}") && !contains(buf_span(&out), secret));
    struct json_members each = {.rest = json_get(require_json(buf_span(&out)), "displays")};
    while (json_next(&each)) {
        struct span plain = json_get(each.value, "text/plain");
        REQUIRE(json_type_of(each.value) == JSON_OBJECT && json_count(each.value) > 0);
        REQUIRE(!plain.data || json_type_of(plain) == JSON_STRING);
        REQUIRE(display_view_markup(each.value, &execution.arena).len <= each.value.len);
    }
}
