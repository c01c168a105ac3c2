/* Decodes a job's cases, and how they are judged. */
#include "job/decode.h"

#include "job/result.h"

#define MAX_AMOUNT 1e9 /* Of a weight or a tolerance. */

/* Leaves `out` alone if the value is absent. */
static bool decode_amount(const struct field_reader *in, struct span value, double *out)
{
    if (!field_has_type(in, value, JSON_NUMBER))
        return false;
    if (value.data)
        *out = json_number(value);
    if (*out >= 0 && *out <= MAX_AMOUNT)
        return true;
    return error_set(in->err, ERR_INVALID, "must be a number from 0 to %.0f", MAX_AMOUNT);
}

static bool decode_case(const struct field_reader *in, struct span value, struct job_case *out)
{
    enum { NAME, WEIGHT, ARGS, FILES, STDIN, EXPECTED = STDIN + CONTENT_FORMS };
    enum { COUNT = EXPECTED + CONTENT_FORMS };
    static const char *const names[COUNT] = {
        "name",
        "weight",
        "args",
        "files",
        "stdin",
        "stdin_base64",
        "stdin_blob",
        "expected_stdout",
        "expected_stdout_base64",
        "expected_stdout_blob",
    };
    struct span values[COUNT] = {0};
    out->weight = 1;
    if (!field_split_object(in, value, names, values, COUNT))
        return false;
    if (!field_name(in, values[NAME], &out->name))
        return error_wrap(in->err, "name");
    if (!decode_amount(in, values[WEIGHT], &out->weight))
        return error_wrap(in->err, "weight");
    if (!field_texts(in, values[ARGS], &out->args))
        return error_wrap(in->err, "args");
    if (values[FILES].data && !decode_file_list(in, values[FILES], &out->files, &out->file_count))
        return error_wrap(in->err, "files");
    return field_content(in, names + STDIN, values + STDIN, &out->stdin_bytes) &&
           field_content(in, names + EXPECTED, values + EXPECTED, &out->expected_stdout);
}

bool decode_cases(const struct job_decoder *decoder, struct span value)
{
    const struct field_reader *in = &decoder->in;
    struct job *job = decoder->job;
    if (!field_count(in, value, JSON_ARRAY, MAX_CASES, &job->case_count))
        return false;
    if (value.data && job->case_count == 0)
        return error_set(in->err, ERR_INVALID, "is empty; give a case, or leave the field out");
    if (value.data && content_is_given(job->stdin_bytes))
        return error_set(in->err, ERR_INVALID, "each case has its own stdin; leave the job's out");
    job->cases = arena_alloc(in->arena, job->case_count * sizeof *job->cases);
    size_t i = 0;
    for (struct json_members item = {.rest = value}; json_next(&item); i++)
        if (!decode_case(in, item.value, &job->cases[i]))
            return error_wrap(in->err, "entry %zu", i + 1);
    if (!result_has_room_for_cases(job, config_max_message(decoder->config)))
        return error_set(in->err, ERR_INVALID,
                         "their names and verdicts would not fit in a result of %u MiB; send fewer "
                         "in one job, or have the operator raise queue.max_message_mb",
                         decoder->config->queue.max_message_mb);
    return check_args_of_cases(in, job) && check_files_of_cases(in, job);
}

static bool decode_mode(const struct field_reader *in, struct span value, enum compare_mode *out)
{
    static const char *const names[] = {
        [COMPARE_LINES] = "lines", [COMPARE_TOKENS] = "tokens", [COMPARE_EXACT] = "exact"};
    struct span name = span_of(names[COMPARE_LINES]);
    if (!field_text(in, value, &name))
        return false;
    for (*out = 0; *out < ARRAY_LEN(names); ++*out)
        if (span_is(name, names[*out]))
            return true;
    return error_set(in->err, ERR_INVALID, "must be \"lines\", \"tokens\" or \"exact\"");
}

static bool decode_compare_rules(const struct field_reader *in, struct span value,
                                 struct compare_rules *rules)
{
    enum { MODE, IGNORE_CASE, SPACE_SENSITIVE, EQUAL_NAN, TOLERANCE, ABSOLUTE, RELATIVE, COUNT };
    static const char *const names[COUNT] = {
        "mode",
        "ignore_case",
        "space_sensitive",
        "equal_nan",
        "float_tolerance",
        "float_absolute_tolerance",
        "float_relative_tolerance",
    };
    struct span values[COUNT] = {0};
    double tolerances[COUNT] = {0};
    if (!field_split_object(in, value, names, values, COUNT))
        return false;
    if (!decode_mode(in, values[MODE], &rules->mode))
        return error_wrap(in->err, "%s", names[MODE]);
    if (!field_bool(in, values[IGNORE_CASE], &rules->ignore_case))
        return error_wrap(in->err, "%s", names[IGNORE_CASE]);
    if (!field_bool(in, values[SPACE_SENSITIVE], &rules->space_sensitive))
        return error_wrap(in->err, "%s", names[SPACE_SENSITIVE]);
    if (!field_bool(in, values[EQUAL_NAN], &rules->equal_nan))
        return error_wrap(in->err, "%s", names[EQUAL_NAN]);
    for (size_t i = SPACE_SENSITIVE; i < COUNT; i++)
        if (values[i].data && rules->mode != COMPARE_TOKENS)
            return error_set(in->err, ERR_INVALID, "%s: needs \"mode\":\"tokens\"", names[i]);
    for (size_t i = TOLERANCE; i < COUNT; i++) {
        if (!decode_amount(in, values[i], &tolerances[i]))
            return error_wrap(in->err, "%s", names[i]);
        if (i != TOLERANCE && values[i].data && values[TOLERANCE].data)
            return error_set(in->err, ERR_INVALID, "give %s or %s, not both", names[TOLERANCE],
                             names[i]);
        rules->compares_numbers |= values[i].data != NULL;
    }
    rules->absolute_tolerance = MAX(tolerances[TOLERANCE], tolerances[ABSOLUTE]);
    rules->relative_tolerance = MAX(tolerances[TOLERANCE], tolerances[RELATIVE]);
    return true;
}

bool decode_compare(const struct job_decoder *decoder, struct span value)
{
    if (value.data && !decoder->job->case_count)
        return error_set(decoder->in.err, ERR_INVALID, "needs `cases`, with their answers");
    return !value.data || decode_compare_rules(&decoder->in, value, &decoder->job->compare);
}

bool decode_stop_on_failure(const struct job_decoder *decoder, struct span value)
{
    return field_bool(&decoder->in, value, &decoder->job->stop_on_failure);
}
