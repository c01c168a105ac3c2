#include "common/address.h"
#include "tests/unit/support.h"

static struct host_pattern parsed(const char *text)
{
    struct host_pattern pattern;
    struct error err = {0};
    if (!host_pattern_parse(text, &pattern, &err))
        fail_msg("%s", err.message);
    return pattern;
}

static bool covers(const char *wide, const char *narrow)
{
    struct host_pattern pattern = parsed(narrow);
    return host_patterns_cover((struct strings){.items = &wide, .count = 1}, &pattern);
}

static bool is_permitted(const char *text, const char *named)
{
    struct address_range address;
    assert_true(address_range_parse(text, &address));
    return address_is_permitted(&address.first,
                                (struct strings){.items = &named, .count = named != NULL});
}

TEST(hosts_have_one_spelling)
{
    assert_string_equal(parsed("API.Example.COM.:8443").host, "api.example.com");
    assert_int_equal(parsed("a:65535").port, 65535);
    assert_int_equal(parsed("a").port, 0);
    assert_string_equal(parsed("[2001:DB8:0:0::1]:80").host, "2001:db8::1");
}

TEST(what_is_no_host_is_refused)
{
    static const char *const texts[] = {
        "",
        ".",
        "*.",
        "*..",
        "a..",
        ".a",
        "a..b",
        "a.*.b",
        "*a.b",
        "a*",
        "*.*",
        "a b",
        "a/b",
        "u@a",
        "http://a",
        "a:",
        ":80",
        "a:0",
        "a:65536",
        "a:-1",
        "a:+1",
        "a:1:2",
        "a:99999999999999999999",
        "::1",
        "[::1",
        "[::1]x",
        "[::1.]",
        "[a]",
        "[]",
        "[fe80::1%lo]",
        "b\xC3\xBC.example",
        "a\"",
    };
    struct host_pattern pattern;
    struct error err = {0};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        if (host_pattern_parse(texts[i], &pattern, &err))
            fail_msg("accepted \"%s\"", texts[i]);
    AUTO_BUF struct buf name = {.max = KIB};
    add_repeated(&name, "a", HOST_SIZE);
    assert_false(host_pattern_parse(buf_text(&name), &pattern, &err));
}

TEST(a_wildcard_covers_names_below_it_alone)
{
    assert_true(covers("*.example.org", "a.example.org:443"));
    assert_true(covers("*.example.org", "a.b.example.org:443"));
    assert_true(covers("*.example.org", "*.b.example.org"));
    assert_true(covers("*", "*.org"));
    assert_false(covers("*.example.org", "example.org:443"));
    assert_false(covers("*.example.org", "badexample.org:443"));
    assert_false(covers("*.example.org", "a.example.org.test:443"));
    assert_false(covers("*.example.org", "*.org"));
    assert_false(covers("*.example.org", "*"));
    assert_false(covers("example.org", "a.example.org:443"));
    assert_false(covers("a.example.org", "*.example.org"));
}

TEST(no_port_stands_for_the_two_of_the_web)
{
    assert_true(covers("a", "a:80") && covers("a", "a:443") && covers("a", "a"));
    assert_true(covers("a:22", "a:22"));
    assert_false(covers("a", "a:22"));
    assert_false(covers("*", "a:22"));
    assert_false(covers("a:443", "a:80"));
    assert_false(covers("a:443", "a"));
}

TEST(special_ranges_are_refused_to_their_edges)
{
    static const struct {
        const char *before, *first, *last, *after;
    } ranges[] = {
        {NULL, "0.0.0.0", "0.255.255.255", "1.0.0.0"},
        {"9.255.255.255", "10.0.0.0", "10.255.255.255", "11.0.0.0"},
        {"100.63.255.255", "100.64.0.0", "100.127.255.255", "100.128.0.0"},
        {"126.255.255.255", "127.0.0.0", "127.255.255.255", "128.0.0.0"},
        {"168.63.129.15", "168.63.129.16", "168.63.129.16", "168.63.129.17"},
        {"169.253.255.255", "169.254.0.0", "169.254.255.255", "169.255.0.0"},
        {"172.15.255.255", "172.16.0.0", "172.31.255.255", "172.32.0.0"},
        {"191.255.255.255", "192.0.0.0", "192.0.0.255", "192.0.1.0"},
        {"192.167.255.255", "192.168.0.0", "192.168.255.255", "192.169.0.0"},
        {"198.17.255.255", "198.18.0.0", "198.19.255.255", "198.20.0.0"},
        {"223.255.255.255", "224.0.0.0", "255.255.255.255", NULL},
        {NULL, "::", "::1", "2000::"},
        {NULL, "fc00::", "fdff::1", NULL},
        {NULL, "fe80::", "ff02::1", NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(ranges); i++)
        if (is_permitted(ranges[i].first, NULL) || is_permitted(ranges[i].last, NULL) ||
            (ranges[i].before && !is_permitted(ranges[i].before, NULL)) ||
            (ranges[i].after && !is_permitted(ranges[i].after, NULL)))
            fail_msg("the range from %s", ranges[i].first);
}

TEST(ipv6_cannot_wrap_a_refused_address)
{
    static const char *const wrapped[] = {"::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::10.0.0.1",
                                          "2002:a00:1::", "2001:0:a00:1::"};
    for (size_t i = 0; i < ARRAY_LEN(wrapped); i++)
        assert_false(is_permitted(wrapped[i], NULL));
    assert_true(is_permitted("::ffff:11.0.0.1", NULL));
}

TEST(the_operator_opens_exactly_the_named_range)
{
    assert_true(is_permitted("10.1.2.3", "10.1.2.3"));
    assert_false(is_permitted("10.1.2.2", "10.1.2.3"));
    assert_true(is_permitted("::ffff:10.1.7.255", "10.1.4.9/22"));
    assert_false(is_permitted("10.1.8.0", "10.1.4.9/22"));
    assert_true(is_permitted("fd00::5", "fd00::/64"));
    assert_false(is_permitted("::1", "0.0.0.0/0"));
}

TEST(what_is_no_range_is_refused)
{
    static const char *const texts[] = {"",   "host",       "10.1",        "10.0.0.0/",
                                        "/8", "10.0.0.0/x", "10.0.0.0/33", "::/129"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        assert_false(address_range_parse(texts[i], &(struct address_range){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_have_one_spelling),
        cmocka_unit_test(what_is_no_host_is_refused),
        cmocka_unit_test(a_wildcard_covers_names_below_it_alone),
        cmocka_unit_test(no_port_stands_for_the_two_of_the_web),
        cmocka_unit_test(special_ranges_are_refused_to_their_edges),
        cmocka_unit_test(ipv6_cannot_wrap_a_refused_address),
        cmocka_unit_test(the_operator_opens_exactly_the_named_range),
        cmocka_unit_test(what_is_no_range_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
