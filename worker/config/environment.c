#include "config/environment.h"

#include <string.h>
#include <unistd.h>

#include "common/glob.h"
#include "common/suggest.h"
#include "config/schema.h"

#define PREFIX "SANDQ"

enum { MOST_TYPOS = 2, NAME_SIZE = 256 };

struct search {
    const char *given;
    char suggestion[NAME_SIZE];
    size_t distance;
};

/* Kubernetes sets the first four for a service such as `sandq-gateway`. The rest are the scripts'.
 */
static bool belongs_to_others(const char *name)
{
    static const char *patterns[] = {"*_PORT",          "*_PORT_[0-9]*", "*_SERVICE_HOST",
                                     "*_SERVICE_PORT*", PREFIX "_DEV_*", PREFIX "_TEST_*"};
    return glob_any_matches((struct strings){patterns, ARRAY_LEN(patterns)}, name);
}

static bool holds_a_secret(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->secrets.count; i++) {
        const struct secret *secret = config->secrets.items[i];
        if (secret->env && strcmp(secret->env, name) == 0)
            return true;
    }
    return false;
}

/* Such as LIMITS_TIMEOUT or TIMEOUT_MS, for LIMITS_TIMEOUT_MS. One word alone could be anything. */
static bool lacks_first_or_last_words(const char *given, const char *known)
{
    size_t len = strlen(given);
    size_t known_len = strlen(known);
    if (len >= known_len || !strchr(given, '_'))
        return false;
    const char *end = known + known_len - len;
    return (starts_with(known, given) && strrchr(known, '_') == known + len) ||
           (end[-1] == '_' && strcmp(end, given) == 0);
}

static void compare(void *context, const char *known)
{
    struct search *search = context;
    if (search->distance == 0)
        return;
    size_t skipped = strlen(PREFIX "_");
    size_t distance = MAX(edit_distance(search->given, known), strcmp(search->given, known) != 0);
    if (lacks_first_or_last_words(search->given + skipped, known + skipped))
        distance = MIN(distance, MOST_TYPOS);
    if (distance < search->distance) {
        search->distance = distance;
        text_format(search->suggestion, sizeof search->suggestion, "%s", known);
    }
}

static bool check_name(struct config *config, const char *name, struct error *err)
{
    static const char *const without_section[] = {PREFIX "_CONFIG", PREFIX "_CONCURRENCY",
                                                  PREFIX "_API_KEY"};
    if (belongs_to_others(name) || holds_a_secret(config, name))
        return true;
    struct search search = {.given = name, .distance = MOST_TYPOS + 1};
    for (size_t i = 0; i < ARRAY_LEN(without_section); i++)
        compare(&search, without_section[i]);
    struct settings settings = {.table = config_schema, .target = config};
    settings_visit_variables(&settings, PREFIX, compare, &search);
    if (search.distance == 0 || search.distance > MOST_TYPOS)
        return true;
    return error_set(err, ERR_INVALID, "%s: unknown variable; did you mean %s?", name,
                     search.suggestion);
}

bool environment_check(struct config *config, struct error *err)
{
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (!starts_with(*entry, PREFIX "_") || !equals || !equals[1])
            continue;
        char name[NAME_SIZE];
        text_format(name, sizeof name, "%.*s", (int)(equals - *entry), *entry);
        if (!check_name(config, name, err))
            return false;
    }
    return true;
}
