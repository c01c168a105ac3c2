#include "job/job.h"

#include <string.h>

#include "common/utf8.h"
#include "job/decode.h"

enum {
    RUN = 1 << OP_RUN,
    TURN = 1 << OP_TURN,
    OPEN = 1 << OP_OPEN,
    WRITE = 1 << OP_WRITE,
    READ = 1 << OP_READ,
    LIST = 1 << OP_LIST,
    ANY = (1 << OP_COUNT) - 1,
};

/* Read in this order. The first HEADING_FIELDS are what a refused job's audit row shows. */
enum { HEADING_FIELDS = 7 };
static const struct field {
    const char *name;
    decode_field *read;
    unsigned ops;
    bool defines_job; /* Part of the fingerprint. */
} fields[] = {
    {"id", read_id, ANY, false},
    {"tenant", read_tenant, ANY, false},
    {"context", read_context, ANY, false},
    {"op", read_op, ANY, false},
    {"session", read_session, ANY, true},
    {"language", read_language, RUN | TURN | OPEN, false},
    {"code", read_code, RUN | TURN, true},
    {"code_file", read_code_file, RUN, true},
    {"compile_timeout_ms", read_compile_timeout, RUN, true},
    {"stdin", read_stdin, RUN | TURN, true},
    {"stdin_base64", read_stdin_base64, RUN | TURN, true},
    {"args", read_args, RUN, true},
    {"env", read_env, RUN | OPEN, true},
    {"input", read_input, RUN | TURN, true},
    {"outputs", read_outputs, RUN | TURN, true},
    {"limits", read_limits, RUN | TURN | OPEN, false},
    {"files", read_files, RUN | TURN | OPEN | WRITE, true},
    {"cases", read_cases, RUN, true},
    {"stop_on_failure", read_stop_on_failure, RUN, true},
    {"deadline", read_deadline, ANY, false},
    {"isolation", read_isolation, RUN | OPEN, true},
    {"image", read_image, RUN | OPEN, true},
    {"replay_of", read_replay_of, ANY, true},
    {"dependencies", read_dependencies, RUN | TURN | OPEN, true},
    {"auto_dependencies", read_auto_dependencies, RUN | TURN | OPEN, true},
    {"policy", read_policy, RUN | TURN | OPEN, true},
    {"network", read_network, RUN | OPEN, true},
    {"secrets", read_secrets, RUN | OPEN, true},
    {"volumes", read_volumes, RUN | OPEN, true},
    {"stream", read_stream, ANY, false},
    {"idle_timeout_s", read_idle_timeout, OPEN, true},
    {"paths", read_paths, READ, true},
    {"path", read_path, LIST, true},
    {"offset", read_offset, READ, true},
    {"length", read_length, READ, true},
};

const char *op_name(enum op op)
{
    static const char *const names[] = {"run",           "run",          "session.open",
                                        "session.write", "session.read", "session.list",
                                        "session.close"};
    return names[op];
}

static bool read_one(const struct decoder *d, const struct field *field, struct span value)
{
    enum op op = d->job->op;
    if (field->ops & 1U << op)
        return field->read(d, value);
    if (!value.data)
        return true;
    if (op == OP_TURN && field->ops & OPEN)
        return error_set(d->in.err, ERR_INVALID, "a turn cannot set it; give it to session.open");
    return error_set(d->in.err, ERR_INVALID, "does not belong to %s; leave it out",
                     op == OP_TURN  ? "a turn"
                     : op == OP_RUN ? "a job"
                                    : op_name(op));
}

/* The language and the limits count by their meaning: "py" is "python", and 5000.0 is 5000. */
static void take_fingerprint(struct job *job, const struct span *values)
{
    struct sha256 *hash = sha256_begin();
    sha256_add_piece(hash, span_of(job->language ? job->language->name : ""));
    if (job->op > OP_TURN)
        sha256_add_piece(hash, span_of(op_name(job->op)));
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

static bool sort_out(const struct field_reader *in, struct span object, struct span *values)
{
    const char *names[ARRAY_LEN(fields)];
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        names[i] = fields[i].name;
    return fields_sort_out(in, object, names, values, ARRAY_LEN(fields));
}

static bool read_fields(const struct decoder *d, struct span object)
{
    struct span values[ARRAY_LEN(fields)] = {0};
    if (json_type_of(object) != JSON_OBJECT)
        return error_set(d->in.err, ERR_INVALID,
                         "a job must be a JSON object, such as "
                         "{\"language\":\"python\",\"code\":\"print(1)\"}, not %s",
                         json_type_name(json_type_of(object)));
    if (!sort_out(&d->in, object, values))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        if (!read_one(d, &fields[i], values[i]))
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
    /* A replay that is refused still holds a copy of its original, which erasing must reach. */
    read_replay_of(&d, json_get(object, "replay_of"));
}

static const char *default_id(const char *fallback_id, struct arena *arena)
{
    char uuid[UUID_SIZE];
    if (fallback_id && *fallback_id && utf8_is_text(span_of(fallback_id)))
        return arena_copy(arena, span_of(fallback_id));
    uuid_generate(uuid);
    return arena_copy(arena, span_of(uuid));
}

bool job_decode_from(struct job *job, struct span body, const struct origin *origin,
                     const struct config *config, struct error *err)
{
    *job = (struct job){.tenant = DEFAULT_TENANT, .limits = config->limits};
    job->id = default_id(origin->fallback_id, &job->arena);
    struct decoder decoder = {{&job->arena, err}, config, origin, job};
    struct span object = {0};
    if (!read_tenant(&decoder, object) || !json_check(body, &object, err))
        return false;
    job->graded = json_type_of(json_get(object, "cases")) != JSON_NULL;
    if (read_fields(&decoder, object))
        return true;
    salvage_heading(decoder, object);
    return false;
}

bool job_decode(struct job *job, struct span body, const char *fallback_id,
                const struct config *config, struct error *err)
{
    return job_decode_from(job, body, &(struct origin){.fallback_id = fallback_id}, config, err);
}

void job_inherit_context(struct job *job, const char *user_id, const char *agent_id)
{
    if (!job->user_id && user_id)
        job->user_id = arena_copy(&job->arena, span_of(user_id));
    if (!job->agent_id && agent_id)
        job->agent_id = arena_copy(&job->arena, span_of(agent_id));
}

const char *job_code_hash(const struct job *job, char hash[SHA256_HEX_SIZE])
{
    if (!job->sent_code.data)
        return NULL;
    sha256_hex(job->sent_code, hash);
    return hash;
}

/* Any other field can carry code, or decides what the code does. */
static bool may_differ_in_replay(const char *name)
{
    static const char *names[] = {"id",        "tenant",         "context", "session",
                                  "replay_of", "limits",         "image",   "isolation",
                                  "deadline",  "idle_timeout_s", "stream"};
    return strings_have((struct strings){names, ARRAY_LEN(names)}, name);
}

static bool sort_out_message(struct span message, struct span *values)
{
    AUTO_ARENA struct arena arena = {0};
    struct error ignored = {0};
    struct span object = {0};
    return message.len && json_check(message, &object, &ignored) &&
           sort_out(&(struct field_reader){.arena = &arena, .err = &ignored}, object, values);
}

const char *job_find_replay_difference(struct span replay, struct span original,
                                       struct span resolved)
{
    struct span now[ARRAY_LEN(fields)] = {0};
    struct span then[ARRAY_LEN(fields)] = {0};
    if (!sort_out_message(replay, now) || !sort_out_message(original, then))
        return "code";
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        bool is_pinned =
            fields[i].read == read_dependencies && resolved.data && json_equal(now[i], resolved);
        if (!is_pinned && !may_differ_in_replay(fields[i].name) && !json_equal(now[i], then[i]))
            return fields[i].name;
    }
    return NULL;
}

void job_free(struct job *job)
{
    arena_free(&job->arena);
}
