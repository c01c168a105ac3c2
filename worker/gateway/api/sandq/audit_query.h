/* Reads the filters in a request's query. */
#pragma once

#include "db/filter.h"
#include "gateway/request.h"

struct audit_query {
    struct audit_filter filter; /* Always for the key's tenant. */
    bool matches_nothing;       /* It names another tenant. */
};

/* `others` are the route's further parameters. Any besides is an error, and so is one that is
 * given twice. The texts are in the request's arena. */
MUST_CHECK bool audit_query_read(struct request *request, struct strings others,
                                 struct audit_query *query, struct error *err);
/* A copy with its texts in that arena. */
struct audit_query audit_query_copy(const struct audit_query *query, struct arena *arena);
