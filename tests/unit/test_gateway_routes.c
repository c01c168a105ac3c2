#include "tests/unit/support.h"

#include "gateway/api/protocols.h"
#include "gateway/routes.h"

enum { POST_JOB, GET_JOB, DELETE_JOB, PAUSE_JOB };

static const struct route first_routes[] = {
    [POST_JOB] = {.method = "POST", .path = "/jobs"},
    [GET_JOB] = {.method = "GET", .path = "/jobs/{id}"},
    [DELETE_JOB] = {.method = "DELETE", .path = "/jobs/{id}"},
    [PAUSE_JOB] = {.method = "POST", .path = "/jobs/{id}/pause"},
};
static const struct route second_routes[] = {{.method = "POST", .path = "/submissions"}};
static const struct protocol first = {.routes = first_routes, .route_count = 4};
static const struct protocol second = {.routes = second_routes, .route_count = 1};
static const struct config all_on = {.judge0.at_root = true};

static struct route_match find(const char *method, const char *path)
{
    static const struct protocol *const protocols[] = {&first, &second, NULL};
    return route_find(protocols, (struct route_query){&all_on, method, path, false});
}

TEST(a_route_is_found_with_its_protocol)
{
    assert_ptr_equal(find("POST", "/jobs").route, &first_routes[POST_JOB]);
    assert_ptr_equal(find("POST", "/jobs").protocol, &first);
    assert_ptr_equal(find("DELETE", "/jobs/a").route, &first_routes[DELETE_JOB]);
    assert_ptr_equal(find("POST", "/submissions").route, &second_routes[0]);
    assert_ptr_equal(find("POST", "/submissions").protocol, &second);
}

TEST(head_finds_the_route_for_get)
{
    assert_ptr_equal(find("HEAD", "/jobs/a").route, &first_routes[GET_JOB]);
    assert_null(find("HEAD", "/jobs").route);
}

TEST(an_id_is_all_the_rest_of_the_path)
{
    assert_true(span_is(find("GET", "/jobs/a/b {id}").path_id, "a/b {id}"));
    assert_int_equal(find("POST", "/jobs").path_id.len, 0);
}

TEST(an_id_may_be_in_the_middle_of_a_path)
{
    assert_true(span_is(find("POST", "/jobs/a/pause").path_id, "a"));
    assert_null(find("POST", "/jobs//pause").route);
    assert_null(find("POST", "/jobs/a/paused").route);
}

static const struct route nested_routes[] = {
    {.method = "GET", .path = "/a/{id}/b/{other}"},
    {.method = "POST", .path = "/a/{id}/c"},
    {.method = "GET", .path = "/a/{id}"},
};

static struct route_match get_nested(const char *path)
{
    static const struct protocol nested = {.routes = nested_routes, .route_count = 3};
    static const struct protocol *const protocols[] = {&nested, NULL};
    return route_find(protocols, (struct route_query){.method = "GET", .path = path});
}

TEST(a_path_may_have_two_ids_of_which_neither_is_empty)
{
    assert_true(span_is(get_nested("/a/1/b/2/b/3").path_id, "1"));
    assert_true(span_is(get_nested("/a/1/b/2/b/3").second_path_id, "2/b/3"));
    assert_ptr_equal(get_nested("/a//b/2").route, &nested_routes[2]);
    assert_ptr_equal(get_nested("/a/1/b/").route, &nested_routes[2]);
}

TEST(a_wrong_method_does_not_make_a_longer_path_an_id)
{
    struct route_match match = get_nested("/a/1/c");

    assert_null(match.route);
    assert_string_equal(match.allowed_methods, "POST");
}

TEST(the_sandbox_header_chooses_between_protocols_that_share_a_path)
{
    static const struct protocol inside = {
        .routes = first_routes, .route_count = 1, .needs_sandbox_header = true};
    static const struct protocol *const protocols[] = {&inside, &first, NULL};
    struct route_query query = {.config = &all_on, .method = "POST", .path = "/jobs"};

    assert_ptr_equal(route_find(protocols, query).protocol, &first);
    query.has_sandbox_header = true;
    assert_ptr_equal(route_find(protocols, query).protocol, &inside);
}

TEST(an_empty_id_or_a_longer_path_is_no_route)
{
    static const char *const paths[] = {"/jobs/", "/jobsx", "/submissions/", "/job", "/", ""};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        struct route_match match = find("GET", paths[i]);
        assert_null(match.route);
        assert_string_equal(match.allowed_methods, "");
    }
}

TEST(a_wrong_method_gets_the_right_ones_from_the_protocol_that_has_the_path)
{
    struct route_match job = find("PUT", "/jobs/a");
    struct route_match submissions = find("GET", "/submissions");

    assert_null(job.route);
    assert_string_equal(job.allowed_methods, "GET, DELETE");
    assert_string_equal(submissions.allowed_methods, "POST");
    assert_ptr_equal(submissions.protocol, &second);
}

TEST(an_unknown_path_gets_the_nearest_of_any_protocol_from_the_first)
{
    struct route_match match = find("POST", "/submisions");

    assert_null(match.route);
    assert_string_equal(match.nearest_path, "/submissions");
    assert_ptr_equal(match.protocol, &first);
}

/* A path with {id} in it is an example of itself. */
static struct route_query query_for(const struct protocol *protocol, const struct route *route)
{
    return (struct route_query){&all_on, route->method, route->path,
                                protocol->needs_sandbox_header};
}

static size_t count_protocols_with_path(struct route_query query)
{
    size_t count = 0;
    for (size_t i = 0; gateway_protocols[i]; i++) {
        const struct protocol *const alone[] = {gateway_protocols[i], NULL};
        struct route_match match = route_find(alone, query);
        if (match.route || *match.allowed_methods)
            count++;
    }
    return count;
}

TEST(no_served_route_is_hidden_by_another_or_shares_its_path_with_another_protocol)
{
    for (size_t i = 0; gateway_protocols[i]; i++) {
        const struct protocol *protocol = gateway_protocols[i];
        for (size_t k = 0; k < protocol->route_count; k++) {
            const struct route *route = &protocol->routes[k];
            struct route_query query = query_for(protocol, route);
            assert_ptr_equal(route_find(gateway_protocols, query).route, route);
            /* A sandbox's last protocol has every path, so as to refuse it by name. */
            assert_true(query.has_sandbox_header || count_protocols_with_path(query) == 1);
        }
    }
}

TEST(every_served_protocol_is_complete_and_asks_for_a_key_before_any_work)
{
    for (const struct protocol *const *protocol = gateway_protocols; *protocol; protocol++) {
        assert_non_null((*protocol)->answer_error);
        for (size_t i = 0; i < (*protocol)->route_count; i++) {
            const struct route *route = &(*protocol)->routes[i];
            assert_non_null(route->handle);
            assert_true(route->auth != AUTH_BY_LOOK_UP || (*protocol)->look_up);
            assert_true(route->auth == AUTH_BY_LOOK_UP || (*protocol)->find_key);
            assert_true(route->waits == WAITS_NEVER || route->auth != AUTH_OPEN);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_route_is_found_with_its_protocol),
        cmocka_unit_test(head_finds_the_route_for_get),
        cmocka_unit_test(an_id_is_all_the_rest_of_the_path),
        cmocka_unit_test(an_id_may_be_in_the_middle_of_a_path),
        cmocka_unit_test(a_path_may_have_two_ids_of_which_neither_is_empty),
        cmocka_unit_test(a_wrong_method_does_not_make_a_longer_path_an_id),
        cmocka_unit_test(the_sandbox_header_chooses_between_protocols_that_share_a_path),
        cmocka_unit_test(an_empty_id_or_a_longer_path_is_no_route),
        cmocka_unit_test(a_wrong_method_gets_the_right_ones_from_the_protocol_that_has_the_path),
        cmocka_unit_test(an_unknown_path_gets_the_nearest_of_any_protocol_from_the_first),
        cmocka_unit_test(
            no_served_route_is_hidden_by_another_or_shares_its_path_with_another_protocol),
        cmocka_unit_test(every_served_protocol_is_complete_and_asks_for_a_key_before_any_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
