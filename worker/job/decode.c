#include "job/decode.h"

#include <string.h>

#include "common/utf8.h"

enum {
    RUN = 1 << OP_RUN,
    TURN = 1 << OP_TURN,
    OPEN = 1 << OP_OPEN,
    WRITE = 1 << OP_WRITE,
    READ = 1 << OP_READ,
    LIST = 1 << OP_LIST,
    MOVE = 1 << OP_MOVE,
    REMOVE = 1 << OP_REMOVE,
    ONE_PATH = LIST | MOVE | REMOVE | 1 << OP_STAT | 1 << OP_MKDIR,
    START = 1 << OP_PROCESS_START,
    FEED = 1 << OP_PROCESS_WRITE,
    RESIZE = 1 << OP_PROCESS_RESIZE,
    POLL = 1 << OP_PROCESS_READ,
    KILL = 1 << OP_PROCESS_KILL,
    NEW_INTERPRETER = 1 << OP_INTERPRETER_START,
    OLD_INTERPRETER = 1 << OP_INTERPRETER_RESTART | 1 << OP_INTERPRETER_STOP,
    FORK = 1 << OP_COUNT, /* An open with `from`. */
    ANY = 2 * FORK - 1,
};

/* Decoded in this order. The first IDENTITY_FIELDS are what a refused job's audit row shows. */
enum { IDENTITY_FIELDS = 8 };
static const struct job_field {
    const char *name;
    decode_field *decode;
    unsigned ops;
    bool defines_job; /* Part of the fingerprint. */
} fields[] = {
    {"id", decode_id, ANY, false},
    {"tenant", decode_tenant, ANY, false},
    {"context", decode_context, ANY, false},
    {"op", decode_op, ANY, false},
    {"session", decode_session, ANY, true},
    {"from", decode_from, OPEN, true},
    {"language", decode_language, RUN | TURN | OPEN | NEW_INTERPRETER, false},
    {"code", decode_code, RUN | TURN, true},
    {"version", decode_version, RUN | OPEN, true},
    {"code_file", decode_code_file, RUN, true},
    {"compile_args", decode_compile_args, RUN, true},
    {"compile_timeout_ms", decode_compile_timeout, RUN, true},
    {"stdin", decode_stdin, RUN | TURN | FEED, true},
    {"stdin_base64", decode_stdin_base64, RUN | TURN | FEED, true},
    {"stdin_blob", decode_stdin_blob, RUN | TURN, true},
    {"stdin_is_file", decode_stdin_is_file, RUN, true},
    {"merge_stderr", decode_merge_stderr, RUN, true},
    {"stop_at_output_limit", decode_stop_at_output_limit, RUN, true},
    {"stack_kb", decode_stack, RUN, true},
    {"args", decode_args, RUN, true},
    {"env", decode_env, RUN | TURN | OPEN | FORK | START, true},
    {"input", decode_input, RUN | TURN, true},
    {"outputs", decode_outputs, RUN | TURN, true},
    {"limits", decode_limits, RUN | TURN | OPEN | FORK, false},
    {"percent_encoded", decode_percent_encoded, WRITE | READ | ONE_PATH, true},
    {"files", decode_files, RUN | TURN | OPEN | WRITE, true},
    {"cases", decode_cases, RUN, true},
    {"compare", decode_compare, RUN, true},
    {"tests", decode_tests, RUN, true},
    {"output_order", decode_output_order, RUN, true},
    {"stop_on_failure", decode_stop_on_failure, RUN, true},
    {"deadline", decode_deadline, ANY, false},
    {"isolation", decode_isolation, RUN | OPEN, true},
    {"image", decode_image, RUN | OPEN, true},
    {"replay_of", decode_replay_of, ANY, true},
    {"dependencies", decode_dependencies, RUN | TURN | OPEN, true},
    {"auto_dependencies", decode_auto_dependencies, RUN | TURN | OPEN, true},
    {"policy", decode_policy, RUN | TURN | OPEN | START, true},
    {"checker", decode_checker, RUN, true},
    {"network", decode_network, RUN | OPEN | FORK, true},
    {"secrets", decode_secrets, RUN | OPEN, true},
    {"volumes", decode_volumes, RUN | OPEN, true},
    {"stream", decode_stream, ANY, false},
    {"live", decode_live, RUN, true},
    {"idle_timeout_s", decode_idle_timeout, OPEN | FORK, true},
    {"home", decode_home, OPEN, true},
    {"snapshot", decode_snapshot, 1 << OP_SNAPSHOT, true},
    {"paths", decode_paths, READ, true},
    {"path", decode_path, ONE_PATH, true},
    {"to", decode_to, MOVE, true},
    {"after", decode_after, LIST, true},
    {"depth", decode_depth, LIST, true},
    {"recursive", decode_recursive, REMOVE, true},
    {"if_sha256", decode_if_sha256, WRITE, true},
    {"offset", decode_offset, READ, true},
    {"length", decode_length, READ, true},
    {"pid", decode_pid, FEED | RESIZE | POLL | KILL, true},
    {"process", decode_process, START | FEED | RESIZE | POLL | KILL, true},
    {"command", decode_command, START, true},
    {"cwd", decode_cwd, START | NEW_INTERPRETER, true},
    {"pty", decode_pty, START | RESIZE, true},
    {"eof", decode_eof, START | FEED, true},
    {"login", decode_login, START, true},
    {"kill_after_ms", decode_kill_after, START, true},
    {"reader", decode_reader, START | POLL, true},
    {"attach", decode_attach, POLL, true},
    {"wait_ms", decode_wait, START | POLL, true},
    {"signal", decode_signal, KILL, true},
    {"interpreter", decode_interpreter, TURN | NEW_INTERPRETER | OLD_INTERPRETER, true},
};

static const char *describe_op(enum op op)
{
    if (op == OP_RUN)
        return "a job";
    if (op == OP_TURN)
        return "a turn";
    return op_name(op);
}

static bool decode_one(const struct job_decoder *decoder, const struct job_field *field,
                       struct span value)
{
    enum op op = decoder->job->op;
    if (field->ops & (decoder->job->from ? FORK : 1U << op))
        return field->decode(decoder, value);
    if (!value.data)
        return true;
    if (decoder->job->from && field->ops & OPEN)
        return error_set(decoder->in.err, ERR_INVALID,
                         "a session with `from` has its snapshot's; leave it out");
    if (op == OP_TURN && field->ops & OPEN)
        return error_set(decoder->in.err, ERR_INVALID,
                         "a turn cannot set it; give it to session.open");
    return error_set(decoder->in.err, ERR_INVALID, "does not belong to %s; leave it out",
                     describe_op(op));
}

/* The language and the limits count by their meaning: "py" is "python", and 5000.0 is 5000. */
static void compute_fingerprint(struct job *job, const struct span *values)
{
    struct sha256 *hash = sha256_begin();
    sha256_add_piece(hash, span_of(job->language ? job->language->name : ""));
    if (job->op > OP_TURN)
        sha256_add_piece(hash, span_of(op_name(job->op)));
    struct span limits = {0};
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        if (fields[i].decode == decode_limits)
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

static bool split_fields(const struct field_reader *in, struct span object, struct span *values)
{
    const char *names[ARRAY_LEN(fields)];
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        names[i] = fields[i].name;
    return field_split_object(in, object, names, values, ARRAY_LEN(fields));
}

/* For a line that was taken from a benchmark's file as it stood. Returns false. */
static bool advise_on_task(struct span object, struct error *err)
{
    if (json_get(object, "task").data || json_get(object, "task_id").data)
        return error_append(err, " (A job names its task in `context`: {\"task\":...}.)");
    return false;
}

static bool decode_fields(const struct job_decoder *decoder, struct span object)
{
    struct span values[ARRAY_LEN(fields)] = {0};
    if (json_type_of(object) != JSON_OBJECT)
        return error_set(decoder->in.err, ERR_INVALID,
                         "a job must be a JSON object, such as "
                         "{\"language\":\"python\",\"code\":\"print(1)\"}, not %s",
                         json_type_name(json_type_of(object)));
    if (!split_fields(&decoder->in, object, values))
        return advise_on_task(object, decoder->in.err);
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        if (fields[i].decode == decode_image)
            decoder->job->names_image = values[i].data;
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        if (!decode_one(decoder, &fields[i], values[i]))
            return error_wrap(decoder->in.err, "%s", fields[i].name);
    if (decoder->job->checker && json_type_of(json_get(object, "compare")) != JSON_NULL)
        return error_set(decoder->in.err, ERR_INVALID, "checker: give this or compare, not both");
    compute_fingerprint(decoder->job, values);
    return true;
}

/* For a job that was refused, so that it can still be answered and audited. */
static void decode_identity_anyway(struct job_decoder decoder, struct span object)
{
    struct error ignored = {0};
    decoder.in.err = &ignored;
    for (size_t i = 0; i < IDENTITY_FIELDS; i++) {
        struct span value = json_get(object, fields[i].name);
        if (json_type_of(value) != JSON_NULL)
            fields[i].decode(&decoder, value);
    }
    /* A replay that is refused still holds a copy of its original, which erasing must reach. */
    decode_replay_of(&decoder, json_get(object, "replay_of"));
}

static const char *default_id(const char *fallback_id, struct arena *arena)
{
    char uuid[UUID_SIZE];
    if (fallback_id && *fallback_id && utf8_is_text(span_of(fallback_id)))
        return arena_copy(arena, span_of(fallback_id));
    uuid_generate(uuid);
    return arena_copy(arena, span_of(uuid));
}

bool job_decode_from(struct job *job, struct span body, const struct job_origin *origin,
                     const struct config *config, struct error *err)
{
    *job = (struct job){.tenant = DEFAULT_TENANT, .limits = config->limits};
    job->id = default_id(origin->fallback_id, &job->arena);
    struct job_decoder decoder = {
        .in = {.arena = &job->arena, .err = err, .blobs = &job->blobs},
        .config = config,
        .origin = origin,
        .job = job,
    };
    struct span object = {0};
    if (!decode_tenant(&decoder, object) || !json_check(body, &object, err))
        return false;
    job->has_tests = json_type_of(json_get(object, "tests")) != JSON_NULL;
    job->graded = job->has_tests || json_type_of(json_get(object, "cases")) != JSON_NULL;
    if (decode_fields(&decoder, object))
        return true;
    decode_identity_anyway(decoder, object);
    return false;
}

bool job_decode(struct job *job, struct span body, const char *fallback_id,
                const struct config *config, struct error *err)
{
    return job_decode_from(job, body, &(struct job_origin){.fallback_id = fallback_id}, config,
                           err);
}

/* Any other field can carry the program's code, or decides what that code does. An interactive
 * checker does too, and so costs a replay its right to a retired image: see original_run. */
static bool may_differ_in_replay(const char *name)
{
    static const char *names[] = {"id",     "tenant",  "context",   "session",  "replay_of",
                                  "limits", "image",   "isolation", "deadline", "idle_timeout_s",
                                  "stream", "compare", "checker",   "version",  "wait_ms"};
    return strings_have((struct strings){.items = names, .count = ARRAY_LEN(names)}, name);
}

static bool split_message(struct span message, struct span *object, struct span *values)
{
    AUTO_ARENA struct arena arena = {0};
    struct error ignored = {0};
    return message.len && json_check(message, object, &ignored) &&
           split_fields(&(struct field_reader){.arena = &arena, .err = &ignored}, *object, values);
}

const char *job_find_replay_difference(struct span replay, struct span original,
                                       struct span resolved)
{
    struct span replay_values[ARRAY_LEN(fields)] = {0};
    struct span original_values[ARRAY_LEN(fields)] = {0};
    if (!split_message(replay, &replay, replay_values) ||
        !split_message(original, &original, original_values))
        return "code";
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        bool is_pinned = fields[i].decode == decode_dependencies && resolved.data &&
                         json_equal(replay_values[i], resolved);
        /* Whichever name it has, the checkpoint itself is checked. */
        bool both_fork =
            fields[i].decode == decode_from && replay_values[i].data && original_values[i].data;
        /* The replay's process has another number, so it goes by its name. */
        bool stands_for_pid =
            (fields[i].decode == decode_pid || fields[i].decode == decode_process) &&
            json_get_non_null(original, "pid").data;
        if (!is_pinned && !both_fork && !stands_for_pid && !may_differ_in_replay(fields[i].name) &&
            !json_equal(replay_values[i], original_values[i]))
            return fields[i].name;
    }
    return NULL;
}
