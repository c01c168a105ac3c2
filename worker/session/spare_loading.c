#include "session/spare_loading.h"

#include <string.h>

#include "common/clock.h"
#include "common/thread.h"

enum {
    MAX_MODULES = 256,
    MAX_MODULE_BYTES = 200,
    IMPORT_TIMEOUT_MS = 120000,
    INSTALL_POLL_MS = 50
};

static bool is_module_name(const char *name)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.");
    return len > 0 && len <= MAX_MODULE_BYTES && !name[len] && *name != '.';
}

struct session_needs spare_usable_needs(const struct session *session, struct session_needs needs)
{
    needs.modules.count = MIN(needs.modules.count, (size_t)MAX_MODULES);
    /* A module may use the network as it loads, and a spare has no proxy. */
    bool may_import = session->language->inspector == INSPECTOR_PYTHON && !session->spec.proxied;
    for (size_t i = 0; i < needs.modules.count; i++)
        may_import = may_import && is_module_name(needs.modules.items[i]);
    if (!may_import)
        needs.modules.count = 0;
    if (!session->language->installer)
        needs.packages.count = 0;
    return needs;
}

static bool await_installer(struct session *spare, const struct package_set *set,
                            struct package_cache *cache, int64_t deadline_ms, int cancel_fd,
                            struct error *err)
{
    struct package_request request = {.installer = spare->language->installer,
                                      .spec = &spare->spec,
                                      .tenant = spare->key.tenant,
                                      .set = set};
    int64_t asked_ms = clock_ms();
    for (;;) {
        enum cache_status status =
            package_cache_get(cache, &request, asked_ms, &spare->installed_ahead, err);
        if (status != CACHE_PENDING)
            return status == CACHE_READY;
        if (fd_wait_readable(cancel_fd, INSTALL_POLL_MS) || clock_left_ms(deadline_ms) == 0)
            return error_set(err, ERR_SYSTEM, "its packages were not installed in time");
    }
}

bool spare_install(struct session *spare, struct strings packages, struct package_cache *cache,
                   uint32_t timeout_ms, int cancel_fd, struct error *err)
{
    if (packages.count == 0)
        return true;
    struct package_set set = {0};
    for (size_t i = 0; i < packages.count; i++)
        package_set_add_named(&set, packages.items[i]);
    bool ok = await_installer(spare, &set, cache, clock_ms() + timeout_ms, cancel_fd, err);
    package_set_free(&set);
    return ok;
}

bool spare_import(struct session *spare, struct session_needs needs, int cancel_fd,
                  struct error *err)
{
    if (needs.modules.count == 0)
        return true;
    AUTO_BUF struct buf names = {.max = (size_t)MAX_MODULES * (MAX_MODULE_BYTES + 1)};
    for (size_t i = 0; i < needs.modules.count; i++)
        buf_printf(&names, "%s\n", needs.modules.items[i]);
    struct job turn = {.language = spare->language, .code = buf_span(&names)};
    const char *for_kernel[] = {"preload", "dependencies"};
    struct run_options options = {
        .timeout_ms = IMPORT_TIMEOUT_MS,
        .cancel_fd = cancel_fd,
        .options = {.items = for_kernel, .count = needs.packages.count ? 2 : 1},
    };
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    if (!session_run_turn(spare, session_own_interpreter(spare), &turn, &options, &execution, err))
        return false;
    if (execution.status != STATUS_OK || execution.state_lost)
        return error_set(err, ERR_SYSTEM, "its imports ended as `%s`",
                         status_name(execution.status));
    return true;
}
