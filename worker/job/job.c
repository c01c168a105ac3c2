#include "job/job.h"

#include <math.h>
#include <string.h>

#include "common/timestamp.h"
#include "common/utf8.h"
#include "job/parts.h"

/* The kernel refuses a longer argument or variable; the sum must fit a frame. */
enum { MAX_ARGUMENT_BYTES = 128 * 1024 - 1, MAX_COMMAND_BYTES = 512 * 1024 };

struct decoder {
    struct field_reader in;
    const struct config *config;
    struct job *job;
};

static bool read_op(const struct decoder *d, struct span value)
{
    const char *op = "run";
    return field_name(&d->in, value, &op) &&
           (strcmp(op, "run") == 0 ||
            error_set(d->in.err, ERR_INVALID, "this version of sandq supports only \"run\""));
}

static bool read_id(const struct decoder *d, struct span value)
{
    return field_name(&d->in, value, &d->job->id);
}

static bool read_tenant(const struct decoder *d, struct span value)
{
    return field_name(&d->in, value, &d->job->tenant);
}

/* The audit indexes these, so they must be short text. A number counts as its digits. */
static bool read_context_key(const struct decoder *d, struct span context, const char *name,
                             const char **out)
{
    struct span value = json_get(context, name);
    if (json_type_of(value) == JSON_NUMBER && value.len <= MAX_ID_BYTES)
        *out = arena_copy(d->in.arena, value);
    else if (json_type_of(value) != JSON_NULL && !span_is(value, "\"\""))
        return field_name(&d->in, value, out) || error_wrap(d->in.err, "%s", name);
    return true;
}

static bool read_context(const struct decoder *d, struct span value)
{
    return field_has_type(&d->in, value, JSON_OBJECT) &&
           read_context_key(d, value, "user_id", &d->job->user_id) &&
           read_context_key(d, value, "agent_id", &d->job->agent_id);
}

static bool read_language(const struct decoder *d, struct span value)
{
    struct span name = {0};
    if (!field_text(&d->in, value, &name))
        return false;
    if (!name.data)
        return error_set(d->in.err, ERR_INVALID, "is required, such as \"python\"");
    d->job->language = config_find_language(d->config, name.data, d->in.err);
    return d->job->language;
}

static bool read_code(const struct decoder *d, struct span value)
{
    return value.data ? field_text(&d->in, value, &d->job->code)
                      : error_set(d->in.err, ERR_INVALID, "is required: the program, as a string");
}

static bool read_stdin(const struct decoder *d, struct span value)
{
    return field_text(&d->in, value, &d->job->stdin_bytes);
}

static bool read_stdin_base64(const struct decoder *d, struct span value)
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

static bool read_args(const struct decoder *d, struct span value)
{
    return field_texts(&d->in, value, &d->job->args) &&
           fits_a_command(d->job->args, MAX_COMMAND_BYTES, d->in.err);
}

static bool read_env(const struct decoder *d, struct span value)
{
    return decode_env(&d->in, value, &d->job->env) &&
           fits_a_command(d->job->env, MAX_COMMAND_BYTES / 2, d->in.err);
}

static bool read_input(const struct decoder *d, struct span value)
{
    d->job->input = value;
    return true;
}

static bool read_outputs(const struct decoder *d, struct span value)
{
    return decode_outputs(&d->in, value.data ? value : span_of("[\"**\"]"), &d->job->outputs);
}

static bool read_limits(const struct decoder *d, struct span value)
{
    return decode_limits(&d->in, value, &d->config->ceilings, &d->job->limits);
}

static bool read_files(const struct decoder *d, struct span value)
{
    return decode_files(&d->in, value, d->job);
}

static bool read_cases(const struct decoder *d, struct span value)
{
    return decode_cases(&d->in, value, d->job);
}

static bool read_stop_on_failure(const struct decoder *d, struct span value)
{
    return field_bool(&d->in, value, &d->job->stop_on_failure);
}

static bool read_deadline(const struct decoder *d, struct span value)
{
    struct span text = {0};
    d->job->has_deadline = value.data;
    return field_text(&d->in, value, &text) &&
           (!text.data || timestamp_parse(text.data, &d->job->deadline_wall_ms) ||
            error_set(d->in.err, ERR_INVALID,
                      "must be an RFC 3339 time with its zone, such as 2030-01-31T12:00:00Z"));
}

static bool read_isolation(const struct decoder *d, struct span value)
{
    const char *isolation = "pooled";
    if (!field_name(&d->in, value, &isolation))
        return false;
    d->job->fresh = strcmp(isolation, "fresh") == 0;
    return d->job->fresh || strcmp(isolation, "pooled") == 0 ||
           error_set(d->in.err, ERR_INVALID, "must be \"pooled\" or \"fresh\"");
}

static bool read_image(const struct decoder *d, struct span value)
{
    return field_name(&d->in, value, &d->job->image);
}

static bool read_replay_of(const struct decoder *d, struct span value)
{
    double run = json_number(value);
    if (value.data && !(run >= 1 && run < 0x1p53 && run == floor(run)))
        return error_set(d->in.err, ERR_INVALID, "must be the number of an audited run");
    d->job->replay_of = (int64_t)run;
    return true;
}

static bool refuse(const struct decoder *d, struct span value)
{
    return !value.data || error_set(d->in.err, ERR_INVALID,
                                    "this version of sandq does not support it; leave it out");
}

/* Read in this order. The first HEADING_FIELDS are what a refused job's audit row shows. */
enum { HEADING_FIELDS = 5 };
static const struct field {
    const char *name;
    bool (*read)(const struct decoder *decoder, struct span value);
    bool defines_job; /* Part of the fingerprint. */
} fields[] = {
    {"id", read_id, false},
    {"tenant", read_tenant, false},
    {"context", read_context, false},
    {"language", read_language, false},
    {"code", read_code, true},
    {"op", read_op, false},
    {"stdin", read_stdin, true},
    {"stdin_base64", read_stdin_base64, true},
    {"args", read_args, true},
    {"env", read_env, true},
    {"input", read_input, true},
    {"outputs", read_outputs, true},
    {"limits", read_limits, false},
    {"files", read_files, true},
    {"cases", read_cases, true},
    {"stop_on_failure", read_stop_on_failure, true},
    {"deadline", read_deadline, false},
    {"isolation", read_isolation, true},
    {"image", read_image, true},
    {"replay_of", read_replay_of, true},
    {"dependencies", refuse, true},
    {"auto_dependencies", refuse, true},
    {"policy", refuse, true},
    {"network", refuse, true},
    {"secrets", refuse, true},
    {"volumes", refuse, true},
    {"session", refuse, true},
    {"stream", refuse, false},
};

/* The language and the limits count by their meaning: "py" is "python", and 5000.0 is 5000. */
static void take_fingerprint(struct job *job, const struct span *values)
{
    struct sha256 *hash = sha256_begin();
    sha256_add_piece(hash, span_of(job->language->name));
    struct span limits = {0};
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        if (fields[i].read == read_limits)
            limits = values[i];
        if (fields[i].defines_job && values[i].data) {
            sha256_add_piece(hash, span_of(fields[i].name));
            json_add_to_hash(hash, values[i]);
        }
    }
    for (const struct setting *limit = limit_settings; limit->name; limit++) {
        char text[64];
        text_format(text, sizeof text, "%s=%.15g", limit->name, limits_get(&job->limits, limit));
        if (json_type_of(json_get(limits, limit->name)) != JSON_NULL)
            sha256_add_piece(hash, span_of(text));
    }
    sha256_end_hex(hash, job->fingerprint);
}

static bool read_fields(const struct decoder *d, struct span object)
{
    const char *names[ARRAY_LEN(fields)];
    struct span values[ARRAY_LEN(fields)] = {0};
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        names[i] = fields[i].name;
    if (json_type_of(object) != JSON_OBJECT)
        return error_set(d->in.err, ERR_INVALID,
                         "a job must be a JSON object, such as "
                         "{\"language\":\"python\",\"code\":\"print(1)\"}, not %s",
                         json_type_name(json_type_of(object)));
    if (!fields_sort_out(&d->in, object, names, values, ARRAY_LEN(fields)))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        if (!fields[i].read(d, values[i]))
            return error_wrap(d->in.err, "%s", fields[i].name);
    take_fingerprint(d->job, values);
    return true;
}

static void salvage_heading(struct decoder d, struct span object)
{
    struct error ignored = {0};
    d.in.err = &ignored;
    for (size_t i = 0; i < HEADING_FIELDS; i++) {
        struct span value = json_get(object, fields[i].name);
        if (json_type_of(value) != JSON_NULL)
            fields[i].read(&d, value);
    }
}

static const char *default_id(const char *fallback_id, struct arena *arena)
{
    char uuid[UUID_SIZE];
    if (fallback_id && *fallback_id && utf8_is_text(span_of(fallback_id)))
        return arena_copy(arena, span_of(fallback_id));
    uuid_generate(uuid);
    return arena_copy(arena, span_of(uuid));
}

bool job_decode(struct job *job, struct span body, const char *fallback_id,
                const struct config *config, struct error *err)
{
    *job = (struct job){.tenant = DEFAULT_TENANT, .limits = config->limits};
    job->id = default_id(fallback_id, &job->arena);
    struct span object = {0};
    if (!json_check(body, &object, err))
        return false;
    job->graded = json_type_of(json_get(object, "cases")) != JSON_NULL;
    struct decoder decoder = {{&job->arena, err}, config, job};
    if (read_fields(&decoder, object))
        return true;
    salvage_heading(decoder, object);
    return false;
}

void job_free(struct job *job)
{
    arena_free(&job->arena);
}
