/* Decodes what a job's program is given: its name, stdin, arguments and variables. */
#include "job/decode.h"

#include <string.h>

#include "guest/layout.h"
#include "job/code_file.h"

enum { MAX_VARIABLES = 1000 };
/* The kernel refuses a longer argument or variable; the sum must fit a frame. */
enum { MAX_ARGUMENT_BYTES = 128 * 1024 - 1, MAX_COMMAND_BYTES = 512 * 1024 };

bool decode_code_file(const struct job_decoder *decoder, struct span value)
{
    const char *name = decoder->job->language->file;
    if (!field_name(&decoder->in, value, &name))
        return false;
    const struct language *language =
        code_file_apply(decoder->job->language, name, decoder->in.arena, decoder->in.err);
    if (!language)
        return false;
    decoder->job->language = language;
    return true;
}

bool decode_stdin(const struct job_decoder *decoder, struct span value)
{
    return field_text(&decoder->in, value, &decoder->job->stdin_bytes.bytes);
}

bool decode_stdin_base64(const struct job_decoder *decoder, struct span value)
{
    if (value.data && content_is_given(decoder->job->stdin_bytes))
        return error_set(decoder->in.err, ERR_INVALID, "give this or stdin, not both");
    return field_base64(&decoder->in, value, &decoder->job->stdin_bytes.bytes);
}

bool decode_stdin_blob(const struct job_decoder *decoder, struct span value)
{
    if (value.data && content_is_given(decoder->job->stdin_bytes))
        return error_set(decoder->in.err, ERR_INVALID,
                         "give only one of this, stdin and stdin_base64");
    return field_blob(&decoder->in, value, &decoder->job->stdin_bytes);
}

bool decode_stdin_is_file(const struct job_decoder *decoder, struct span value)
{
    return field_bool(&decoder->in, value, &decoder->job->stdin_is_file);
}

bool decode_merge_stderr(const struct job_decoder *decoder, struct span value)
{
    return field_bool(&decoder->in, value, &decoder->job->merge_stderr);
}

bool decode_stop_at_output_limit(const struct job_decoder *decoder, struct span value)
{
    if (!field_bool(&decoder->in, value, &decoder->job->stop_at_output_limit))
        return false;
    if (decoder->job->stop_at_output_limit && decoder->job->graded)
        return error_set(decoder->in.err, ERR_INVALID,
                         "does not go with cases or tests; leave it out");
    return true;
}

bool decode_stack(const struct job_decoder *decoder, struct span value)
{
    return field_whole_number(&decoder->in, value, MIN_STACK_KB, MAX_STACK_KB,
                              &decoder->job->stack_kb);
}

static size_t command_bytes(struct strings texts)
{
    size_t total = 0;
    for (size_t i = 0; i < texts.count; i++)
        total += strlen(texts.items[i]) + 2;
    return total;
}

static bool check_command_size(struct strings texts, size_t max_bytes, struct error *err)
{
    bool fits = command_bytes(texts) <= max_bytes;
    for (size_t i = 0; i < texts.count; i++) {
        if (!fits || strlen(texts.items[i]) > MAX_ARGUMENT_BYTES)
            return error_set(
                err, ERR_INVALID,
                "too long: at most 128 KiB each and %zu KiB in all; use stdin or files",
                max_bytes / KIB);
    }
    return true;
}

bool decode_args(const struct job_decoder *decoder, struct span value)
{
    return field_texts(&decoder->in, value, &decoder->job->args) &&
           check_command_size(decoder->job->args, MAX_COMMAND_BYTES, decoder->in.err);
}

bool check_args_of_cases(const struct field_reader *in, const struct job *job)
{
    size_t bytes_left = MAX_COMMAND_BYTES - command_bytes(job->args);
    for (size_t i = 0; i < job->case_count; i++)
        if (!check_command_size(job->cases[i].args, bytes_left, in->err))
            return error_wrap(in->err, "entry %zu: args", i + 1);
    return true;
}

bool decode_compile_args(const struct job_decoder *decoder, struct span value)
{
    struct job *job = decoder->job;
    struct error *err = decoder->in.err;
    if (!field_texts(&decoder->in, value, &job->compile_args) ||
        !check_command_size(job->compile_args, MAX_COMMAND_BYTES, err))
        return false;
    if (!job->compile_args.count || strings_have(job->language->compile, COMPILE_ARGS_PLACEHOLDER))
        return true;
    if (!job->language->compile.count)
        return error_set(err, ERR_INVALID, "%s has no compiler; leave the field out",
                         job->language->name);
    return error_set(err, ERR_INVALID,
                     "the compiler of %s takes none; leave the field out, or have the operator add "
                     "\"" COMPILE_ARGS_PLACEHOLDER "\" to languages.%s.compile",
                     job->language->name, job->language->name);
}

static bool check_variable_name(const struct field_reader *in, struct span name,
                                struct strings earlier)
{
    if (name.len == 0 || strchr(name.data, '='))
        return error_set(in->err, ERR_INVALID, "a name may not be empty or hold '='");
    if (span_is(name, "SANDQ_INPUT") || span_is(name, "SANDQ_RESULT") ||
        span_is(name, WORK_FOLDER_VARIABLE))
        return error_set(in->err, ERR_INVALID, "sandq sets this variable; choose another name");
    for (size_t i = 0; i < earlier.count; i++)
        if (starts_with(earlier.items[i], name.data) && earlier.items[i][name.len] == '=')
            return error_set(in->err, ERR_INVALID, "the name is repeated; give it once");
    return true;
}

bool decode_env(const struct job_decoder *decoder, struct span value)
{
    const struct field_reader *in = &decoder->in;
    struct strings *env = &decoder->job->env;
    size_t count = 0;
    if (!field_count(in, value, JSON_OBJECT, MAX_VARIABLES, &count))
        return false;
    env->items = arena_alloc(in->arena, count * sizeof *env->items);
    for (struct json_members member = {.rest = value}; json_next(&member);) {
        struct span name = span_of("");
        struct span text = span_of("");
        if (json_type_of(member.value) == JSON_NULL)
            continue;
        if (!field_text(in, member.key, &name) || !check_variable_name(in, name, *env) ||
            !field_text(in, member.value, &text))
            return error_wrap(in->err, "\"%.64s\"", name.data);
        size_t size = name.len + text.len + 2;
        char *variable = arena_alloc(in->arena, size);
        text_format(variable, size, "%s=%s", name.data, text.data);
        env->items[env->count++] = variable;
    }
    return check_command_size(*env, MAX_COMMAND_BYTES / 2, in->err);
}

bool decode_input(const struct job_decoder *decoder, struct span value)
{
    decoder->job->input = value;
    return true;
}

bool decode_live(const struct job_decoder *decoder, struct span value)
{
    struct job *job = decoder->job;
    if (!field_bool(&decoder->in, value, &job->live))
        return false;
    if (job->live && job->graded)
        return error_set(decoder->in.err, ERR_INVALID, "cannot go with cases or tests");
    if (job->live && (job->stdin_is_file || job->stop_at_output_limit))
        return error_set(decoder->in.err, ERR_INVALID,
                         "cannot go with stdin_is_file or stop_at_output_limit");
    if (job->live && content_is_given(job->stdin_bytes))
        return error_set(decoder->in.err, ERR_INVALID,
                         "give this or stdin, not both; send the text as the first input");
    job->stream = job->stream || job->live;
    return true;
}

bool decode_output_order(const struct job_decoder *decoder, struct span value)
{
    if (!field_bool(&decoder->in, value, &decoder->job->wants_output_order))
        return false;
    if (decoder->job->wants_output_order && decoder->job->case_count)
        return error_set(decoder->in.err, ERR_INVALID, "is not for a job with cases; leave it out");
    return true;
}
