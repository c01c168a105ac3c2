/* Reads the bodies of E2B's control calls. */
#pragma once

#include "gateway/request.h"
#include "job/field_reader.h"

enum { E2B_DEFAULT_TIMEOUT_S = 300 };

/* Any field that is not among `names` is an error. */
struct e2b_body {
    struct request *request;
    const char *const *names;
    struct span values[24];
    struct error err;
    struct field_reader in;
};

/* After any of these has failed, e2b_body_refuse answers. */
void e2b_body_refuse(struct e2b_body *body);

/* An empty body counts as {}. The values last only until the route's handler returns. */
MUST_CHECK bool e2b_body_read(struct e2b_body *body, struct request *request,
                              const char *const *names, size_t count);

/* Each leaves `out` alone if the field is absent. */
MUST_CHECK bool e2b_body_bool(struct e2b_body *body, int field, bool *out);
MUST_CHECK bool e2b_body_number(struct e2b_body *body, int field, int64_t min, int64_t max,
                                int64_t *out);
/* No longer than a session lasts. If the field is absent, *seconds is lowered to that. */
MUST_CHECK bool e2b_body_timeout(struct e2b_body *body, int field, int64_t min, int64_t *seconds);
MUST_CHECK bool e2b_body_retention(struct e2b_body *body, int field, int64_t *seconds);
/* Sets those of cpuCount and memoryMB that are given, within the tenant's ceilings. */
MUST_CHECK bool e2b_body_resources(struct e2b_body *body, int cpus_field, int memory_field,
                                   struct limits *limits);
/* For a field whose `false` asks to store only the files. */
MUST_CHECK bool e2b_body_keeps_memory(struct e2b_body *body, int field);

/* Adds `limits` to an open object: those that are set, each at most the tenant's ceiling. */
void e2b_put_limits(const struct request *request, const struct limits *limits, struct buf *out);
