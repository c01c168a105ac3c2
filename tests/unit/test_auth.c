#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>

#include "gateway/auth.h"

static bool is_let_in(const char *network, const char *address)
{
    struct gateway_config config = {.keyless_addresses = {.items = &network, .count = 1},
                                    .keyless_tenant = "a"};
    struct error err = {0};
    struct auth *auth = auth_create(&config, (struct default_keys){0}, &err);
    assert_non_null(auth);
    struct sockaddr_in ipv4 = {.sin_family = AF_INET};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6};
    bool is_ipv4 = inet_pton(AF_INET, address, &ipv4.sin_addr) == 1;
    assert_true(is_ipv4 || inet_pton(AF_INET6, address, &ipv6.sin6_addr) == 1);
    bool known = auth_is_keyless_address(auth, is_ipv4 ? (void *)&ipv4 : (void *)&ipv6);
    auth_free(auth);
    return known;
}

static void a_network_ends_at_its_last_address(void **state)
{
    (void)state;
    assert_true(is_let_in("10.1.0.0/17", "10.1.127.255"));
    assert_false(is_let_in("10.1.0.0/17", "10.1.128.0"));
    assert_true(is_let_in("10.1.2.3", "10.1.2.3"));
    assert_false(is_let_in("10.1.2.3", "10.1.2.2"));
    assert_true(is_let_in("2001:db8::/33", "2001:db8:7fff::1"));
    assert_false(is_let_in("2001:db8::/33", "2001:db8:8000::1"));
}

static void an_ipv4_network_covers_a_dual_stack_socket_but_no_ipv6_client(void **state)
{
    (void)state;
    assert_true(is_let_in("10.1.0.0/16", "::ffff:10.1.2.3"));
    assert_false(is_let_in("0.0.0.0/0", "2001:db8::1"));
}

static void the_digest_of_nothing_is_no_key(void **state)
{
    (void)state;
    struct api_key row = {
        .name = "unset",
        .tenant = "a",
        .sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    };
    struct gateway_config config = {.keys = {.items = (void *[]){&row}, .count = 1},
                                    .keyless_tenant = "a"};
    struct error err = {0};
    struct auth *auth = auth_create(&config, (struct default_keys){.api = "key"}, &err);
    assert_non_null(auth);

    assert_null(auth_find_key(auth, span_of("")));
    assert_string_equal(auth_find_key(auth, span_of("key"))->tenant, "default");
    auth_free(auth);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_network_ends_at_its_last_address),
        cmocka_unit_test(an_ipv4_network_covers_a_dual_stack_socket_but_no_ipv6_client),
        cmocka_unit_test(the_digest_of_nothing_is_no_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
