#include "sandbox/images.h"
#include "tests/unit/support.h"

TEST(credentials_go_only_to_their_own_server)
{
    static const struct {
        const char *server, *image;
        bool sent;
    } rows[] = {
        {"docker.io", "python:3.12-slim", true},
        {"docker.io", "team/tool", true},
        {"docker.io", "index.docker.io/team/tool", true},
        {"https://index.docker.io/v1/", "python", true},
        {"docker.io", "example.com/tool", false},
        {"docker.io", "localhost/tool", false},
        {"localhost", "localhost/tool", true},
        {"https://Example.com/", "example.com/team/tool:1", true},
        {"example.com:5000", "example.com:5000/tool", true},
        {"example.com", "example.com:5000/tool", false},
        {"example.com", "example.com.test/tool", false},
        {"example.com", "team/example.com/tool", false},
        {"example.com", "example.com", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct image_registry registry = {.server = rows[i].server};
        struct config config = {.registries = {.items = (void *[]){&registry}, .count = 1}};
        if ((images_registry_for(&config, rows[i].image) != NULL) != rows[i].sent)
            fail_msg("%s for %s", rows[i].server, rows[i].image);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(credentials_go_only_to_their_own_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
