/* Finds the route for a method and a path, among those of all protocols. */
#pragma once

#include "gateway/protocol.h"

struct route_match {
    /* The one that has the path, or else the first that is served, so that an error always has a
     * form. */
    const struct protocol *protocol;
    const struct route *route; /* NULL if there is none. */
    struct span path_id;       /* What {id} stands for, inside the path; empty for other routes. */
    struct span second_path_id;
    char allowed_methods[64]; /* With no route: those that the path has, as an Allow header. */
    const char *nearest_path; /* If no route has the path at all: the most similar one. */
};

struct route_query {
    const struct config *config;
    const char *method, *path;
    bool has_sandbox_header;
};

/* `protocols` ends with NULL. HEAD finds the route for GET. */
struct route_match route_find(const struct protocol *const *protocols, struct route_query query);
