#include "gateway/api/e2b/body.h"

#include "common/json_write.h"

#define MOST_RETENTION_S (INT64_C(100) * 366 * 86400)

void e2b_body_refuse(struct e2b_body *body)
{
    request_answer_error(body->request, http_error_of_bad_request(&body->err));
}

bool e2b_body_read(struct e2b_body *body, struct request *request, const char *const *names,
                   size_t count)
{
    *body = (struct e2b_body){.request = request, .names = names};
    body->in = (struct field_reader){.arena = &request->arena, .err = &body->err};
    struct span object = {0};
    if (!request->body.len)
        return true;
    if (json_check(buf_span(&request->body), &object, &body->err) &&
        field_split_object(&body->in, object, names, body->values, count))
        return true;
    return error_wrap(&body->err, "the body");
}

bool e2b_body_bool(struct e2b_body *body, int field, bool *out)
{
    return field_bool(&body->in, body->values[field], out) ||
           error_wrap(&body->err, "%s", body->names[field]);
}

bool e2b_body_number(struct e2b_body *body, int field, int64_t min, int64_t max, int64_t *out)
{
    uint64_t number = (uint64_t)*out;
    if (!field_whole_number(&body->in, body->values[field], (uint64_t)min, (uint64_t)max, &number))
        return error_wrap(&body->err, "%s", body->names[field]);
    *out = (int64_t)number;
    return true;
}

bool e2b_body_timeout(struct e2b_body *body, int field, int64_t min, int64_t *seconds)
{
    int64_t most = body->request->config->sessions.max_age_s;
    *seconds = MIN(*seconds, most);
    return e2b_body_number(body, field, min, most, seconds) ||
           error_append(&body->err, " (seconds, up to the operator's sessions.max_age_s)");
}

bool e2b_body_retention(struct e2b_body *body, int field, int64_t *seconds)
{
    return e2b_body_number(body, field, 1, MOST_RETENTION_S, seconds);
}

bool e2b_body_resources(struct e2b_body *body, int cpus_field, int memory_field,
                        struct limits *limits)
{
    struct limits ceilings = request_ceilings(body->request);
    int64_t cpus = 0;
    int64_t memory_mb = 0;
    if (!e2b_body_number(body, cpus_field, 1, (int64_t)MAX(ceilings.cpus, 1), &cpus) ||
        !e2b_body_number(body, memory_field, 1, ceilings.memory_mb, &memory_mb))
        return error_append(&body->err, "; the operator's `ceilings` set the most");
    if (cpus)
        limits->cpus = (double)cpus;
    if (memory_mb)
        limits->memory_mb = (uint32_t)memory_mb;
    return true;
}

bool e2b_body_keeps_memory(struct e2b_body *body, int field)
{
    bool keeps = true;
    if (!e2b_body_bool(body, field, &keeps))
        return false;
    return keeps || error_set(&body->err, ERR_INVALID,
                              "%s: the mode \"filesystem\" is not supported, since a snapshot "
                              "always has the variables too; leave it out",
                              body->names[field]);
}

void e2b_put_limits(const struct request *request, const struct limits *limits, struct buf *out)
{
    struct limits ceilings = request_ceilings(request);
    json_open_object(out, "limits");
    for (const struct setting *limit = limit_settings; limit->name; limit++)
        if (limits_get(limits, limit) > 0)
            json_put_double(out, limit->name,
                            MIN(limits_get(limits, limit), limits_most(&ceilings, limit)));
    json_close_object(out);
}
