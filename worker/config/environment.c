#include "config/environment.h"

#include <string.h>
#include <unistd.h>

#include "common/glob.h"
#include "common/suggest.h"
#include "config/schema.h"

#define PREFIX "SANDQ"

enum { MAX_TYPOS = 2, NAME_SIZE = 256 };

/* A SANDQ_ variable that is set. */
struct given_variable {
    struct given_variable *next;
    char name[NAME_SIZE];
    bool is_known;
    char suggestion[NAME_SIZE]; /* The nearest known name so far, and how near it is. */
    size_t distance;
};

/* Kubernetes sets the first four for a service such as `sandq-gateway`. Our scripts set the rest.
 */
static bool belongs_to_others(const char *name)
{
    static const char *patterns[] = {"*_PORT",          "*_PORT_[0-9]*", "*_SERVICE_HOST",
                                     "*_SERVICE_PORT*", PREFIX "_DEV_*", PREFIX "_TEST_*"};
    return glob_any_matches((struct strings){.items = patterns, .count = ARRAY_LEN(patterns)},
                            name);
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

/* The distance is 1 at least, since a name in the wrong letter case sets nothing. */
static size_t count_typos(const char *given, const char *known)
{
    size_t skipped = strlen(PREFIX "_");
    size_t distance = MAX(edit_distance_within(given, known, MAX_TYPOS), 1);
    if (lacks_first_or_last_words(given + skipped, known + skipped))
        return MIN(distance, MAX_TYPOS);
    return distance;
}

static void offer_name(void *context, const char *known)
{
    struct given_variable *variable = context;
    size_t distance = count_typos(variable->name, known);
    if (distance < variable->distance) {
        variable->distance = distance;
        text_format(variable->suggestion, sizeof variable->suggestion, "%s", known);
    }
}

static void mark_known(void *given_by_name, const char *name)
{
    struct given_variable *variable = name_map_find(given_by_name, name);
    if (variable)
        variable->is_known = true;
}

static void visit_known_names(struct config *config, visit_variable *visit, void *context)
{
    static const char *const without_section[] = {PREFIX "_CONFIG", PREFIX "_CONCURRENCY",
                                                  PREFIX "_API_KEY", PREFIX "_AUDIT_KEY"};
    for (size_t i = 0; i < ARRAY_LEN(without_section); i++)
        visit(context, without_section[i]);
    struct settings settings = {.table = config_schema, .target = config};
    settings_visit_variables(&settings, PREFIX, visit, context);
}

/* Returns the first of a list, in the environment's order. */
static struct given_variable *list_given(struct name_map *by_name, struct arena *arena)
{
    struct given_variable *first = NULL;
    struct given_variable **end = &first;
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (!starts_with(*entry, PREFIX "_") || !equals || !equals[1])
            continue;
        struct given_variable *variable = arena_alloc(arena, sizeof *variable);
        text_format(variable->name, sizeof variable->name, "%.*s", (int)(equals - *entry), *entry);
        variable->distance = MAX_TYPOS + 1;
        if (name_map_add(by_name, variable->name, variable, arena)) {
            *end = variable;
            end = &variable->next;
        }
    }
    return first;
}

bool environment_check(struct config *config, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct name_map by_name = {0};
    struct given_variable *first = list_given(&by_name, &arena);

    /* There may be a variable for each row, so one pass finds all that are spelt right. Only the
     * others are compared with every known name. */
    visit_known_names(config, mark_known, &by_name);
    for (size_t i = 0; i < config->secrets.count; i++) {
        const struct secret *secret = config->secrets.items[i];
        if (secret->env)
            mark_known(&by_name, secret->env);
    }
    for (struct given_variable *variable = first; variable; variable = variable->next) {
        if (variable->is_known || belongs_to_others(variable->name))
            continue;
        visit_known_names(config, offer_name, variable);
        if (variable->distance <= MAX_TYPOS)
            return error_set(err, ERR_INVALID, "%s: unknown variable; did you mean %s?",
                             variable->name, variable->suggestion);
    }
    return true;
}
