#include "config/e2b.h"

#include "config/config.h"
#include "config/schema.h"

static const struct setting template_settings[] = {
    {TEXT(e2b_template, language)},
    {TEXT(e2b_template, image)},
    {GROUP(e2b_template, limits, limit_settings)},
    {LIST(e2b_template, dependencies)},
    {BOOL(e2b_template, offline)},
    {0},
};

const struct setting e2b_settings[] = {
    {ROWS(e2b_config, templates, e2b_template, template_settings)},
    {0},
};

bool e2b_config_check(const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->e2b.templates.count; i++) {
        const struct e2b_template *template = config->e2b.templates.items[i];
        if (!template->language || !name_map_find(&config->languages_by_name, template->language))
            return error_set(err, ERR_INVALID,
                             "e2b.templates.%s: needs a `language` that is a row of `languages`",
                             template->name);
    }
    return true;
}
