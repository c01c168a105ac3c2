#include <string.h>

#include "daemon/tenant_waits.h"
#include "tests/unit/support.h"

static struct tenant_waits waits;

static int set_up(void **state)
{
    (void)state;
    waits = (struct tenant_waits){.mutex = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

static bool shows(const char *text)
{
    AUTO_BUF struct buf out = {.max = MIB};
    tenant_waits_put_metrics(&waits, &out);
    return !out.overflowed && strstr(buf_text(&out), text);
}

/* With the longest names, which double when they are escaped. */
static void use_every_label(void)
{
    char name[MAX_ID_BYTES + 1] = "";
    memset(name, '"', MAX_ID_BYTES);
    for (int i = 0; i < MAX_LABELLED_TENANTS; i++) {
        name[0] = (char)('0' + i);
        tenant_waits_add(&waits, name, 1000, 0);
    }
}

TEST(each_tenant_has_its_own_wait)
{
    tenant_waits_add(&waits, "ann", 1500000, 0);
    tenant_waits_add(&waits, "bob", 1000, 0);
    tenant_waits_add(&waits, "ann", 500000, 0);

    assert_true(shows("_sum{tenant=\"ann\"} 2.000000\n"));
    assert_true(shows("_count{tenant=\"bob\"} 1\n"));
}

TEST(a_name_cannot_end_its_label_or_its_line)
{
    tenant_waits_add(&waits, "a\"} 1\nb\\", 1000, 0);
    tenant_waits_add(&waits, "\xff", 1000, 0);

    assert_true(shows("_count{tenant=\"a\\\"} 1\\nb\\\\\"} 1\n"));
    assert_true(shows("_count{tenant=\"\"} 1\n"));
}

TEST(further_tenants_share_a_label_until_one_has_been_idle)
{
    use_every_label();

    tenant_waits_add(&waits, "late", 1000, TENANT_LABEL_IDLE_MS - 1);
    assert_false(shows("late"));
    assert_true(shows("_count{tenant=\"\"} 1\n"));

    tenant_waits_add(&waits, "late", 1000, TENANT_LABEL_IDLE_MS);
    assert_true(shows("_count{tenant=\"late\"} 1\n"));
}

#define WAITS_TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WAITS_TEST(each_tenant_has_its_own_wait),
        WAITS_TEST(a_name_cannot_end_its_label_or_its_line),
        WAITS_TEST(further_tenants_share_a_label_until_one_has_been_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
