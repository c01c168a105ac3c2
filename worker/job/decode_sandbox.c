#include "job/decode.h"

#include <string.h>

#include "common/address.h"
#include "job/package.h"
#include "job/path.h"

enum { MAX_HOSTS = 100 };

bool read_isolation(const struct decoder *d, struct span value)
{
    const char *isolation = "pooled";
    if (!field_name(&d->in, value, &isolation))
        return false;
    d->job->fresh = strcmp(isolation, "fresh") == 0;
    return d->job->fresh || strcmp(isolation, "pooled") == 0 ||
           error_set(d->in.err, ERR_INVALID, "must be \"pooled\" or \"fresh\"");
}

bool read_image(const struct decoder *d, struct span value)
{
    return field_name(&d->in, value, &d->job->image) &&
           (!d->job->image || path_check_image_name(d->job->image, d->in.err));
}

static bool read_some_texts(const struct decoder *d, struct span value, size_t max,
                            struct strings *texts)
{
    size_t count = 0;
    return field_count(&d->in, value, JSON_ARRAY, max, &count) && field_texts(&d->in, value, texts);
}

bool read_dependencies(const struct decoder *d, struct span value)
{
    struct job *job = d->job;
    /* Only its session knows which installer a turn's packages are for. */
    return read_some_texts(d, value, MAX_PACKAGES, &job->dependencies) &&
           (job->op == OP_TURN || packages_normalise(job->language->installer, job->dependencies,
                                                     d->in.arena, d->in.err));
}

bool read_auto_dependencies(const struct decoder *d, struct span value)
{
    d->job->auto_dependencies = true;
    return field_bool(&d->in, value, &d->job->auto_dependencies);
}

bool read_policy(const struct decoder *d, struct span value)
{
    static const char *const names[] = {POLICY_NAMES};
    const char *name = names[d->config->policy.initial];
    d->job->names_policy = value.data;
    if (!field_name(&d->in, value, &name))
        return false;
    for (d->job->policy = POLICY_OFF; d->job->policy < ARRAY_LEN(names); d->job->policy++)
        if (strcmp(name, names[d->job->policy]) == 0)
            return true;
    return error_set(d->in.err, ERR_INVALID, "must be off, warn, enforce or restricted");
}

static bool read_allow_list(const struct decoder *d, struct span value)
{
    static const char *const names[] = {"allow"};
    struct span allow = {0};
    struct strings *hosts = &d->job->hosts;
    if (!fields_sort_out(&d->in, value, names, &allow, 1))
        return false;
    if (!allow.data)
        return error_set(d->in.err, ERR_INVALID, "needs `allow`, a list of hosts");
    if (!read_some_texts(d, allow, MAX_HOSTS, hosts))
        return error_wrap(d->in.err, "allow");
    for (size_t i = 0; i < hosts->count; i++)
        if (!host_pattern_parse(hosts->items[i], &(struct host_pattern){0}, d->in.err))
            return error_wrap(d->in.err, "allow");
    d->job->network = hosts->count ? NETWORK_ALLOW_LIST : NETWORK_NONE;
    return true;
}

bool read_network(const struct decoder *d, struct span value)
{
    if (json_type_of(value) == JSON_OBJECT)
        return read_allow_list(d, value);
    struct span name = json_string(value, d->in.arena);
    d->job->network = span_is(name, "open") ? NETWORK_OPEN : NETWORK_NONE;
    return !value.data || span_is(name, "open") || span_is(name, "none") ||
           error_set(d->in.err, ERR_INVALID,
                     "must be \"none\", \"open\" or {\"allow\":[\"api.example.com\"]}");
}

bool read_secrets(const struct decoder *d, struct span value)
{
    return read_some_texts(d, value, MAX_GRANTS, &d->job->secrets);
}

bool read_volumes(const struct decoder *d, struct span value)
{
    return read_some_texts(d, value, MAX_GRANTS, &d->job->volumes);
}
