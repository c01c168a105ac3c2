#include "gateway/api/sandq/audit_query.h"

#include <microhttpd.h>
#include <string.h>

#include "common/clock.h"
#include "common/suggest.h"

static const char *const filter_names[FILTER_KEY_COUNT] = {
    [FILTER_ID] = "id",
    [FILTER_SESSION_RUN] = "session_run",
    [FILTER_SESSION] = "session",
    [FILTER_TASK] = "task",
    [FILTER_BATCH] = "batch",
    [FILTER_USER] = "user",
    [FILTER_AGENT] = "agent",
    [FILTER_TENANT] = "tenant",
    [FILTER_VERDICT] = "verdict",
    [FILTER_STATUS] = "status",
    [FILTER_LANGUAGE] = "language",
};

struct name_check {
    struct strings known, seen;
    struct arena arena;
    struct error *err;
};

static enum MHD_Result check_name(void *context, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    (void)kind;
    struct name_check *check = context;
    if (!*name && !value) /* As between two ampersands. */
        return MHD_YES;
    if (strings_have(check->seen, name)) {
        error_format(check->err, ERR_INVALID, "`%s` is given twice; give one value", name);
        return MHD_NO;
    }
    if (!strings_have(check->known, name)) {
        struct suggestion suggestion = {.given = name};
        for (size_t i = 0; i < check->known.count; i++)
            suggestion_offer(&suggestion, check->known.items[i]);
        error_format(check->err, ERR_INVALID, "unknown parameter \"%.80s\"; did you mean `%s`?",
                     name, suggestion.name);
        return MHD_NO;
    }
    arena_append_copy(&check->arena, &check->seen, name);
    return MHD_YES;
}

static bool check_names(const struct request *request, struct strings others, struct error *err)
{
    struct name_check check = {.err = err};
    arena_append_copies(&check.arena, &check.known, others);
    arena_append_copy(&check.arena, &check.known, "since");
    arena_append_copy(&check.arena, &check.known, "until");
    for (size_t key = 0; key < FILTER_KEY_COUNT; key++)
        if (filter_names[key])
            arena_append_copy(&check.arena, &check.known, filter_names[key]);
    err->code = ERR_NONE;
    MHD_get_connection_values(request->mhd_connection, MHD_GET_ARGUMENT_KIND, check_name, &check);
    arena_free(&check.arena);
    return err->code == ERR_NONE;
}

static bool read_time(const struct request *request, const char *name, bool *is_given,
                      int64_t *wall_ms, struct error *err)
{
    const char *text = request_query(request, name);
    *is_given = text != NULL;
    return !text || timestamp_parse_human(text, clock_wall_ms(), wall_ms, err) ||
           error_wrap(err, "%s", name);
}

/* The audit may have a language that the settings lack by now. */
static const char *resolve_language(const struct config *config, const char *name)
{
    const struct language *language = config_find_language(config, name, &(struct error){0});
    return language ? language->name : name;
}

static bool read_value(struct request *request, enum filter_key key, struct audit_query *query,
                       struct error *err)
{
    const char *value = request_query(request, filter_names[key]);
    if (value && !filter_check_value(key, filter_names[key], value, err))
        return false;
    if (key == FILTER_TENANT) {
        query->matches_nothing = value && strcmp(value, request->tenant) != 0;
        value = request->tenant;
    }
    if (value && key == FILTER_LANGUAGE)
        value = resolve_language(request->config, value);
    if (value && key == FILTER_SESSION_RUN) /* Its index has it as text. */
        value += strspn(value, "0");
    if (value)
        arena_append_copy(&request->arena, &query->filter.values[key], value);
    return true;
}

bool audit_query_read(struct request *request, struct strings others, struct audit_query *query,
                      struct error *err)
{
    struct audit_filter *filter = &query->filter;
    *query = (struct audit_query){0};
    if (!check_names(request, others, err))
        return false;
    for (enum filter_key key = 0; key < FILTER_KEY_COUNT; key++)
        if (filter_names[key] && !read_value(request, key, query, err))
            return false;
    return read_time(request, "since", &filter->has_since, &filter->since_wall_ms, err) &&
           read_time(request, "until", &filter->has_until, &filter->until_wall_ms, err);
}

struct audit_query audit_query_copy(const struct audit_query *query, struct arena *arena)
{
    struct audit_query copy = *query;
    for (size_t key = 0; key < FILTER_KEY_COUNT; key++) {
        copy.filter.values[key] = (struct strings){0};
        arena_append_copies(arena, &copy.filter.values[key], query->filter.values[key]);
    }
    return copy;
}
