#include "tests/unit/support.h"

#include "common/json_write.h"
#include "gateway/api/e2b/identity.h"
#include "gateway/api/e2b/network.h"
#include "gateway/api/reserved_names.h"

#define DIGITS "0123456789abcdef0123456789abcdef"
#define ONLY(hosts) "{\"denyOut\":[\"0.0.0.0/0\"],\"allowOut\":[" hosts "]}"

static const char *granted_hosts[] = {"*.example.org", "api.example.com", "203.0.113.7"};
static const struct tenant with_nothing = {0};
static const struct tenant with_open = {.open_network = true};
static const struct tenant with_hosts = {.hosts = {granted_hosts, ARRAY_LEN(granted_hosts)}};

/* The network, or else the error. */
static const char *decide(const struct tenant *tenant, bool is_closed, const char *rules)
{
    static char outcome[KIB];
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf step = {.max = KIB};
    struct error err = {0};
    struct field_reader in = {.arena = &arena, .err = &err};
    struct e2b_network_wish wish = {.is_closed = is_closed, .rules = span_of(rules)};
    json_open_object(&step, NULL);
    bool ok = e2b_put_network(&in, wish, tenant, &step);
    text_format(outcome, sizeof outcome, "%s",
                ok ? buf_text(&step) + strlen("{\"network\":") : err.message);
    return outcome;
}

static void no_wish_opens_the_network_without_a_grant(void **state)
{
    (void)state;
    assert_string_equal(decide(&with_nothing, false, NULL), "\"none\"");
    assert_string_equal(decide(&with_nothing, false, ONLY("\"0.0.0.0/0\"")), "\"none\"");
    assert_string_equal(decide(&with_nothing, false, "{\"denyOut\":[\"192.0.2.1\"]}"), "\"none\"");
}

static void a_grant_is_used_unless_the_sdk_closes_the_network(void **state)
{
    (void)state;
    assert_string_equal(decide(&with_open, false, NULL), "\"open\"");
    assert_string_equal(decide(&with_open, true, NULL), "\"none\"");
    assert_string_equal(decide(&with_open, false, ONLY("")), "\"none\"");
    assert_string_equal(decide(&with_hosts, true, ONLY("\"api.example.com\"")), "\"none\"");
}

static void a_list_of_hosts_is_narrowed_to_the_grant(void **state)
{
    (void)state;
    assert_string_equal(decide(&with_hosts, false,
                               ONLY("\"a.example.org\",\"*.example.com\",\"example.net\","
                                    "\"203.0.113.7/32\"")),
                        "{\"allow\":[\"a.example.org\",\"api.example.com\",\"203.0.113.7\"]}");
    assert_string_equal(decide(&with_open, false, ONLY("\"example.net\"")), "\"none\"");
}

static void a_rule_that_cannot_be_kept_is_refused(void **state)
{
    (void)state;
    assert_non_null(strstr(decide(&with_open, false, "{\"denyOut\":[\"192.0.2.1\"]}"), "denyOut"));
    assert_non_null(strstr(decide(&with_hosts, false, ONLY("\"192.0.2.0/24\"")), "the range"));
    assert_non_null(strstr(decide(&with_hosts, false, "{\"rules\":{}}"), "not supported"));
}

static void only_the_key_that_sealed_an_id_gives_it_and_its_token(void **state)
{
    (void)state;
    struct known_key key = {.digest = "one"};
    struct known_key other = {.digest = "other"};
    struct e2b_identity made = e2b_identity_of_id(DIGITS, &key);
    struct e2b_identity of_other = e2b_identity_of_id(DIGITS, &other);
    struct span sealed = {made.sealed_id, E2B_ID_LEN};
    struct e2b_identity found;

    assert_false(e2b_identity_unseal(made.name, sealed, &other, &found));
    assert_false(e2b_identity_unseal(made.name, sealed, NULL, &found));
    assert_true(e2b_identity_unseal(made.name, sealed, &key, &found));

    assert_string_equal(found.id, DIGITS);
    assert_true(e2b_identity_has_token(&found, made.token));
    assert_false(e2b_identity_has_token(&found, of_other.token));
    assert_false(e2b_identity_has_token(&found, ""));
    assert_true(is_reserved_name(made.name));
}

static void only_names_of_the_exact_form_are_reserved(void **state)
{
    (void)state;
    assert_true(is_reserved_name("mcp:" DIGITS));
    assert_true(is_reserved_name("e2b:" DIGITS ".12"));
    const char *others[] = {
        NULL, "e2b:", "e2b:work", "e2b:" DIGITS "0", "e2b:" DIGITS ".", "e2b:" DIGITS ".1a", DIGITS,
    };
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(is_reserved_name(others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_wish_opens_the_network_without_a_grant),
        cmocka_unit_test(a_grant_is_used_unless_the_sdk_closes_the_network),
        cmocka_unit_test(a_list_of_hosts_is_narrowed_to_the_grant),
        cmocka_unit_test(a_rule_that_cannot_be_kept_is_refused),
        cmocka_unit_test(only_the_key_that_sealed_an_id_gives_it_and_its_token),
        cmocka_unit_test(only_names_of_the_exact_form_are_reserved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
