#include "egress/proxy_request.h"
#include "tests/unit/support.h"

static struct proxy_request request;
static struct buf onward = {.max = MIB};

static bool parse(struct span head)
{
    struct error err = {0};
    buf_truncate(&onward, 0);
    return proxy_request_parse(head, &request, &onward, &err);
}

TEST(connect_names_a_host_and_sends_nothing)
{
    assert_true(parse(span_of("CONNECT A.test:8443 HTTP/1.1\r\nHost: b.test\r\n\r\n")));
    assert_true(request.is_connect);
    assert_string_equal(request.target.host, "a.test");
    assert_int_equal(request.target.port, 8443);
    assert_int_equal(onward.len, 0);
    assert_true(parse(span_of("CONNECT [2001:db8::1] HTTP/1.0\r\n\r\n")));
    assert_int_equal(request.target.port, 443);
}

TEST(a_plain_request_goes_on_with_its_urls_host)
{
    assert_true(parse(span_of("POST HTTP://a.test/p?q=http://b.test/ HTTP/1.1\r\nhOsT: b.test\r\n"
                              "Proxy-Authorization: x\r\nConnection: keep-alive\r\nA: 1\r\n\r\n")));
    assert_false(request.is_connect);
    assert_int_equal(request.target.port, 80);
    assert_string_equal(buf_text(&onward), "POST /p?q=http://b.test/ HTTP/1.1\r\nHost: a.test\r\n"
                                           "Connection: close\r\nA: 1\r\n\r\n");
    assert_true(parse(span_of("GET http://a.test:81?q HTTP/1.1\r\n\r\n")));
    assert_contains(buf_text(&onward), "GET /?q HTTP/1.1\r\nHost: a.test:81\r\n");
    assert_true(parse(span_of("GET http://a.test HTTP/1.1\r\n\r\n")));
    assert_contains(buf_text(&onward), "GET / HTTP/1.1\r\n");
}

TEST(what_could_be_read_two_ways_is_refused)
{
    const struct span heads[] = {
        {0},
        BYTES("\r\n\r\n"),
        BYTES("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"),
        BYTES("GET https://a.test/ HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test/\r\n\r\n"),
        BYTES("GET http:/// HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test@b.test/ HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test#.b.test/ HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test\\.b.test/ HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test/ HTTP/1.1\r\nA: 1\nHost: b.test\r\n\r\n"),
        BYTES("GET http://a.test/ HTTP/1.1\r\nHost : b.test\r\n\r\n"),
        BYTES("CONNECT a.test\0.b.test:443 HTTP/1.1\r\n\r\n"),
        BYTES("CONNECT *.a.test:443 HTTP/1.1\r\n\r\n"),
        BYTES("CONNECT a.test:65979 HTTP/1.1\r\n\r\n"),
    };
    for (size_t i = 0; i < ARRAY_LEN(heads); i++)
        if (parse(heads[i]) || onward.len)
            fail_msg("accepted head %zu", i);
}

static void assert_response(const char *sent, const char *expected)
{
    for (int round = 0; round < 200; round++) {
        struct proxy_response response = {0};
        buf_truncate(&onward, 0);
        for (struct span rest = span_of(sent); rest.len;)
            proxy_response_add(&response, take_random_piece(&rest), &onward);
        proxy_response_add(&response, span_of(""), &onward);
        buf_free(&response.held);
        assert_string_equal(buf_text(&onward), expected ?: sent);
    }
}

TEST(the_final_head_of_a_response_closes_the_connection)
{
    assert_response("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nConnection: keep-alive\r\n"
                    "A: 1\r\n\r\nHTTP/1.1 200 in the body\r\n\r\n",
                    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\n"
                    "A: 1\r\n\r\nHTTP/1.1 200 in the body\r\n\r\n");
    assert_response("HTTP/1.0 204\r\n\r\n", "HTTP/1.0 204\r\nConnection: close\r\n\r\n");
}

TEST(any_other_response_passes_unchanged)
{
    assert_response("HTTP/1.1 200 OK\r\nCut: sho", NULL);
    assert_response("HTTP/1.1 101 Switching\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", NULL);
    assert_response("\r\n\r\nno HTTP\r\n\r\n", NULL);
}

TEST(a_head_with_no_end_is_not_held_for_ever)
{
    struct proxy_response response = {0};
    buf_truncate(&onward, 0);
    for (size_t i = 0; i <= MAX_PROXY_HEAD / 16; i++)
        proxy_response_add(&response, span_of("0123456789abcdef"), &onward);
    assert_int_equal(onward.len, MAX_PROXY_HEAD + 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connect_names_a_host_and_sends_nothing),
        cmocka_unit_test(a_plain_request_goes_on_with_its_urls_host),
        cmocka_unit_test(what_could_be_read_two_ways_is_refused),
        cmocka_unit_test(the_final_head_of_a_response_closes_the_connection),
        cmocka_unit_test(any_other_response_passes_unchanged),
        cmocka_unit_test(a_head_with_no_end_is_not_held_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
