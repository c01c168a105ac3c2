#include "gateway/api/mcp/settings.h"

#include "common/json_write.h"

/* config_load has checked that there is one, and that each is known. */
static const struct language *language_at(const struct config *config, size_t index)
{
    struct error ignored = {0};
    return config_find_language(config, config->gateway.mcp.languages.items[index], &ignored);
}

bool mcp_settings_run_in_sandbox(const struct config *config, const struct language *language)
{
    for (size_t i = 0; i < config->gateway.mcp.languages.count; i++)
        if (language_at(config, i) == language)
            return true;
    return false;
}

struct mcp_offer mcp_settings_offer(struct request *request, bool takes_handle)
{
    const struct config *config = request->config;
    AUTO_BUF struct buf names = {.max = KIB};
    for (size_t i = 0; i < config->gateway.mcp.languages.count; i++)
        buf_printf(&names, "%s%s", i ? ", " : "", language_at(config, i)->name);
    return (struct mcp_offer){
        .config = config,
        .language = language_at(config, 0),
        .about_languages = arena_printf(
            &request->arena,
            "Files stay between calls, and so do the variables of %s. Any other language runs as "
            "a whole program on a copy of /sandbox, and its changes there are copied back.",
            buf_text(&names)),
        .takes_handle = takes_handle,
    };
}

void mcp_settings_put_limits(const struct config *config, struct buf *job)
{
    json_open_object(job, "limits");
    for (const struct setting *limit = limit_settings; limit->name; limit++) {
        double value = limits_get(&config->gateway.mcp.limits, limit);
        if (value > 0)
            json_put_double(job, limit->name, value);
    }
    json_close_object(job);
}

void mcp_settings_put_open(const struct config *config, struct buf *job)
{
    const struct gateway_mcp_config *settings = &config->gateway.mcp;
    json_put_text(job, "language", language_at(config, 0)->name);
    if (is_set(settings->image))
        json_put_text(job, "image", settings->image);
    if (settings->idle_timeout_s)
        json_put_int(job, "idle_timeout_s", settings->idle_timeout_s);
    mcp_settings_put_limits(config, job);
}

int64_t mcp_settings_max_sandboxes(const struct request *request)
{
    const struct config *config = request->config;
    int64_t sessions = access_find_tenant(config, request->tenant)->max_sessions
                           ?: config->sessions.max_per_tenant;
    return MAX(1, sessions * config->gateway.mcp.session_percent / 100);
}
