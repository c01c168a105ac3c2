/* Decodes the fields that describe what a job runs in: image, packages, policy and grants. */
#include "job/decode.h"

#include <string.h>

#include "common/address.h"
#include "job/package.h"
#include "job/path.h"

enum { MAX_HOSTS = 100 };

bool decode_isolation(const struct job_decoder *decoder, struct span value)
{
    const char *isolation = "pooled";
    if (!field_name(&decoder->in, value, &isolation))
        return false;
    decoder->job->fresh = strcmp(isolation, "fresh") == 0;
    if (decoder->job->fresh || strcmp(isolation, "pooled") == 0)
        return true;
    return error_set(decoder->in.err, ERR_INVALID, "must be \"pooled\" or \"fresh\"");
}

bool decode_image(const struct job_decoder *decoder, struct span value)
{
    if (!value.data)
        return true;
    return field_name(&decoder->in, value, &decoder->job->image) &&
           path_check_image_name(decoder->job->image, decoder->in.err);
}

static bool decode_text_list(const struct job_decoder *decoder, struct span value, size_t max,
                             struct strings *texts)
{
    size_t count = 0;
    return field_count(&decoder->in, value, JSON_ARRAY, max, &count) &&
           field_texts(&decoder->in, value, texts);
}

bool decode_dependencies(const struct job_decoder *decoder, struct span value)
{
    struct job *job = decoder->job;
    if (!decode_text_list(decoder, value, MAX_PACKAGES, &job->dependencies))
        return false;
    /* Only its session knows which installer a turn's packages are for. */
    if (job->op == OP_TURN)
        return true;
    return packages_normalise(job->language->installer, job->dependencies, decoder->in.arena,
                              decoder->in.err);
}

bool decode_auto_dependencies(const struct job_decoder *decoder, struct span value)
{
    decoder->job->auto_dependencies = true;
    return field_bool(&decoder->in, value, &decoder->job->auto_dependencies);
}

bool decode_policy(const struct job_decoder *decoder, struct span value)
{
    static const char *const names[] = {POLICY_NAMES};
    const char *name = names[decoder->config->policy.initial];
    decoder->job->names_policy = value.data;
    if (!field_name(&decoder->in, value, &name))
        return false;
    for (decoder->job->policy = POLICY_OFF; decoder->job->policy < ARRAY_LEN(names);
         decoder->job->policy++)
        if (strcmp(name, names[decoder->job->policy]) == 0)
            return true;
    return error_set(decoder->in.err, ERR_INVALID, "must be off, warn, enforce or restricted");
}

static bool decode_allow_list(const struct job_decoder *decoder, struct span value)
{
    static const char *const names[] = {"allow"};
    struct span allow = {0};
    struct strings *hosts = &decoder->job->hosts;
    if (!field_split_object(&decoder->in, value, names, &allow, 1))
        return false;
    if (!allow.data)
        return error_set(decoder->in.err, ERR_INVALID, "needs `allow`, a list of hosts");
    if (!decode_text_list(decoder, allow, MAX_HOSTS, hosts))
        return error_wrap(decoder->in.err, "allow");
    for (size_t i = 0; i < hosts->count; i++)
        if (!host_pattern_parse(hosts->items[i], &(struct host_pattern){0}, decoder->in.err))
            return error_wrap(decoder->in.err, "allow");
    decoder->job->network = hosts->count ? NETWORK_ALLOW_LIST : NETWORK_NONE;
    return true;
}

bool decode_network(const struct job_decoder *decoder, struct span value)
{
    if (json_type_of(value) == JSON_OBJECT)
        return decode_allow_list(decoder, value);
    struct span name = json_string(value, decoder->in.arena);
    decoder->job->network = span_is(name, "open") ? NETWORK_OPEN : NETWORK_NONE;
    if (!value.data || span_is(name, "open") || span_is(name, "none"))
        return true;
    return error_set(decoder->in.err, ERR_INVALID,
                     "must be \"none\", \"open\" or {\"allow\":[\"api.example.com\"]}");
}

bool decode_secrets(const struct job_decoder *decoder, struct span value)
{
    return decode_text_list(decoder, value, MAX_GRANTS, &decoder->job->secrets);
}

bool decode_volumes(const struct job_decoder *decoder, struct span value)
{
    return decode_text_list(decoder, value, MAX_GRANTS, &decoder->job->volumes);
}
