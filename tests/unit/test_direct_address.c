#include "broker/direct_address.h"
#include "tests/unit/support.h"

#define KEY "6H1yDGTKwVvbT3PMMhWa1g=="
/* The process 0.0.0 of the node reply@1, with each size of atom. */
#define PID "g1hkAAdyZXBseUAxAAAAAAAAAAAAAAAA"
#define PID_WITH_SMALL_ATOM "g1h3B3JlcGx5QDEAAAAAAAAAAAAAAAA="

TEST(the_brokers_own_addresses_are_well_formed)
{
    assert_true(direct_address_is_well_formed(DIRECT_ADDRESS_PREFIX "." PID "." KEY));
    assert_true(
        direct_address_is_well_formed(DIRECT_ADDRESS_PREFIX "." PID_WITH_SMALL_ATOM "." KEY));
}

TEST(any_other_address_is_malformed)
{
    static const char *const addresses[] = {
        DIRECT_ADDRESS_PREFIX,
        DIRECT_ADDRESS_PREFIX ".",
        DIRECT_ADDRESS_PREFIX ".a.b",
        DIRECT_ADDRESS_PREFIX ".." KEY,
        DIRECT_ADDRESS_PREFIX "." PID,
        DIRECT_ADDRESS_PREFIX "." PID ".",
        DIRECT_ADDRESS_PREFIX "." PID "." KEY ".more",
        DIRECT_ADDRESS_PREFIX "." PID ".\xff",
        DIRECT_ADDRESS_PREFIX "." PID "AAAA." KEY,
        DIRECT_ADDRESS_PREFIX ".g1hkAAdyZXBseUAxAAAAAAAAAAAA." KEY,     /* Cut short. */
        DIRECT_ADDRESS_PREFIX ".g1hkAAdyZXBseUB4AAAAAAAAAAAAAAAA." KEY, /* The node reply@x. */
        DIRECT_ADDRESS_PREFIX ".g1h3B3JlcGx5QDEAAAAAAAAAAAAAAAA." KEY,  /* No padding. */
    };
    for (size_t i = 0; i < ARRAY_LEN(addresses); i++)
        if (direct_address_is_well_formed(addresses[i]))
            fail_msg("%s passed", addresses[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_brokers_own_addresses_are_well_formed),
        cmocka_unit_test(any_other_address_is_malformed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
