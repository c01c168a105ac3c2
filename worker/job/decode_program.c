#include "job/decode.h"

#include <string.h>
#include <sys/param.h>

#include "job/code_file.h"
#include "job/decode_nested.h"

/* The kernel refuses a longer argument or variable; the sum must fit a frame. */
enum { MAX_ARGUMENT_BYTES = 128 * 1024 - 1, MAX_COMMAND_BYTES = 512 * 1024 };

bool read_code_file(const struct decoder *d, struct span value)
{
    const char *name = d->job->language->file;
    if (!field_name(&d->in, value, &name))
        return false;
    const struct language *language =
        code_file_apply(d->job->language, name, d->in.arena, d->in.err);
    if (language)
        d->job->language = language;
    return language;
}

bool read_compile_timeout(const struct decoder *d, struct span value)
{
    uint64_t timeout_ms = d->config->compile.timeout_ms;
    uint64_t ceiling_ms =
        access_ceilings(d->config, access_find_tenant(d->config, d->job->tenant)).timeout_ms;
    if (!field_whole_number(&d->in, value, 1, MAX(timeout_ms, ceiling_ms), &timeout_ms))
        return false;
    d->job->compile_timeout_ms = (uint32_t)timeout_ms;
    return true;
}

bool read_stdin(const struct decoder *d, struct span value)
{
    return field_text(&d->in, value, &d->job->stdin_bytes);
}

bool read_stdin_base64(const struct decoder *d, struct span value)
{
    if (value.data && d->job->stdin_bytes.data)
        return error_set(d->in.err, ERR_INVALID, "give this or stdin, not both");
    return field_base64(&d->in, value, &d->job->stdin_bytes);
}

static bool fits_a_command(struct strings texts, size_t max_bytes, struct error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < texts.count; i++) {
        size_t len = strlen(texts.items[i]);
        total += len + 2;
        if (len > MAX_ARGUMENT_BYTES || total > max_bytes)
            return error_set(
                err, ERR_INVALID,
                "too long: at most 128 KiB each and %zu KiB in all; use stdin or files",
                max_bytes / KIB);
    }
    return true;
}

bool read_args(const struct decoder *d, struct span value)
{
    return field_texts(&d->in, value, &d->job->args) &&
           fits_a_command(d->job->args, MAX_COMMAND_BYTES, d->in.err);
}

bool read_env(const struct decoder *d, struct span value)
{
    return decode_env(&d->in, value, &d->job->env) &&
           fits_a_command(d->job->env, MAX_COMMAND_BYTES / 2, d->in.err);
}

bool read_input(const struct decoder *d, struct span value)
{
    d->job->input = value;
    return true;
}

bool read_outputs(const struct decoder *d, struct span value)
{
    return decode_outputs(&d->in, value.data ? value : span_of("[\"**\"]"), &d->job->outputs);
}

bool read_files(const struct decoder *d, struct span value)
{
    return decode_files(&d->in, value, d->job);
}

bool read_cases(const struct decoder *d, struct span value)
{
    return decode_cases(&d->in, value, d->job);
}

bool read_stop_on_failure(const struct decoder *d, struct span value)
{
    return field_bool(&d->in, value, &d->job->stop_on_failure);
}

static bool check_limits_of_turn(const struct decoder *d, struct span value)
{
    static const char *const names[] = {"timeout_ms", "output_bytes"};
    struct span values[ARRAY_LEN(names)] = {0};
    if (value.data && !fields_sort_out(&d->in, value, names, values, ARRAY_LEN(names)))
        return error_set(d->in.err, ERR_INVALID,
                         "a turn may set timeout_ms and output_bytes; give others to session.open");
    d->job->limits.timeout_ms *= values[0].data != NULL;
    d->job->limits.output_bytes *= values[1].data != NULL;
    return true;
}

bool read_limits(const struct decoder *d, struct span value)
{
    struct limits *limits = &d->job->limits;
    struct limits ceilings =
        access_ceilings(d->config, access_find_tenant(d->config, d->job->tenant));
    for (const struct setting *limit = limit_settings; limit->name; limit++)
        limits_set(limits, limit, MIN(limits_get(limits, limit), limits_get(&ceilings, limit)));
    return decode_limits(&d->in, value, &ceilings, limits) &&
           (d->job->op != OP_TURN || check_limits_of_turn(d, value));
}
