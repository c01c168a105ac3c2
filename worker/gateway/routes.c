#include "gateway/routes.h"

#include <string.h>

#include "common/suggest.h"

/* Splits what two ids and the text between them stand for. Returns the first. */
static struct span split_ids(struct span rest, struct span between, struct span *second_id)
{
    const char *found = memmem(rest.data, rest.len, between.data, between.len);
    if (!found || found == rest.data || !found[between.len])
        return (struct span){0};
    *second_id = span_of(found + between.len);
    return (struct span){rest.data, (size_t)(found - rest.data)};
}

/* Returns the path's id, which is empty if the route has none, and absent if the path is not this
 * route's. */
static struct span match_path(const struct protocol *protocol, const struct route *route,
                              const char *path, struct span *second_id)
{
    size_t fixed_len = strcspn(route->path, "{");
    if (strncmp(route->path, path, fixed_len) != 0)
        return (struct span){0};
    struct span rest = span_of(path + fixed_len);
    if (protocol->ignores_last_slash && span_is(rest, "/"))
        rest.len = 0;
    if (!route->path[fixed_len])
        return rest.len ? (struct span){0} : rest;
    const char *ending = strchr(route->path, '}') + 1;
    if (strchr(ending, '{'))
        return split_ids(rest, (struct span){ending, strcspn(ending, "{")}, second_id);
    if (rest.len <= strlen(ending))
        return (struct span){0};
    rest.len -= strlen(ending);
    return strcmp(rest.data + rest.len, ending) == 0 ? rest : (struct span){0};
}

static void add_allowed_method(struct route_match *match, const char *method)
{
    if (strstr(match->allowed_methods, method))
        return;
    size_t len = strlen(match->allowed_methods);
    text_format(match->allowed_methods + len, sizeof match->allowed_methods - len, "%s%s",
                len ? ", " : "", method);
}

/* Returns whether the protocol has the path, with any method. */
static bool match_protocol(const struct protocol *protocol, const char *method, const char *path,
                           struct route_match *match)
{
    *match = (struct route_match){.protocol = protocol};
    bool has_matched_past_id = false;
    for (size_t i = 0; i < protocol->route_count; i++) {
        const struct route *route = &protocol->routes[i];
        struct span second_id = {0};
        struct span id = match_path(protocol, route, path, &second_id);
        bool goes_past_id = strstr(route->path, "}/");
        if (!id.data || (has_matched_past_id && !goes_past_id))
            continue;
        has_matched_past_id = goes_past_id;
        if (strcmp(route->method, method) == 0) {
            *match = (struct route_match){
                .protocol = protocol, .route = route, .path_id = id, .second_path_id = second_id};
            return true;
        }
        add_allowed_method(match, route->method);
    }
    return is_set(match->allowed_methods);
}

static bool is_served(const struct protocol *protocol, struct route_query query)
{
    if (protocol->needs_sandbox_header && !query.has_sandbox_header)
        return false;
    return !protocol->is_served || protocol->is_served(query.config);
}

static struct route_match match_nothing(const struct protocol *const *protocols,
                                        struct route_query query)
{
    const struct protocol *first = NULL;
    struct suggestion suggestion = {.given = query.path};
    for (size_t i = 0; protocols[i]; i++) {
        if (!is_served(protocols[i], query))
            continue;
        first = first ?: protocols[i];
        for (size_t k = 0; k < protocols[i]->route_count; k++)
            suggestion_offer(&suggestion, protocols[i]->routes[k].path);
    }
    return (struct route_match){.protocol = first, .nearest_path = suggestion.name};
}

struct route_match route_find(const struct protocol *const *protocols, struct route_query query)
{
    /* The library leaves the body out by itself. */
    const char *method = strcmp(query.method, "HEAD") == 0 ? "GET" : query.method;
    struct route_match match;
    for (size_t i = 0; protocols[i]; i++)
        if (is_served(protocols[i], query) &&
            match_protocol(protocols[i], method, query.path, &match))
            return match;
    return match_nothing(protocols, query);
}
