/* The input is what a session's program sends to ask for packages. */
#include "deps/catalog.h"
#include "deps/install_request.h"
#include "tests/fuzz/support.h"

static void require_listed(const struct installer *installer, struct strings packages)
{
    for (size_t i = 0; i < packages.count; i++) {
        AUTO_ARENA struct arena arena = {0};
        const char *package = packages.items[i];
        const char *name = arena_copy(&arena, package_name(package));
        const char *again =
            package_normalise(installer->syntax, package, &arena, &(struct error){0});
        REQUIRE(again && strcmp(again, package) == 0);
        REQUIRE(catalog_find_package(default_config(), installer, name, &arena));
        REQUIRE(strlen(package) < strlen(name) + 100 && !strchr(package, '+'));
    }
}

void fuzz(struct span input)
{
    AUTO_ARENA struct arena arena = {0};
    const struct config *config = default_config();
    struct install_request request;
    struct error err = {0};
    if (!install_request_parse(input, &request, &arena, &err)) {
        REQUIRE(err.code == ERR_INVALID);
        return;
    }
    REQUIRE(request.items.count >= 1 && request.items.count <= MAX_PACKAGES);
    for (size_t i = 0; i < config->installers.count; i++) {
        const struct installer *installer = config->installers.items[i];
        struct package_set set = {0};
        if (install_request_choose(&request, config, installer, &set, &err))
            REQUIRE(installer->syntax == request.syntax);
        else
            REQUIRE(err.code == ERR_INVALID && *err.message);
        require_listed(installer, set.required);
        require_listed(installer, set.optional);
        package_set_free(&set);
    }
}
