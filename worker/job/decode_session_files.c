/* Decodes the fields of the steps that read and change a session's files. */
#include "job/decode.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "common/percent.h"
#include "job/path.h"

enum { MAX_DEPTH = 1000 };

bool decode_percent_encoded(const struct job_decoder *decoder, struct span value)
{
    return field_bool(&decoder->in, value, &decoder->job->percent_encoded);
}

static const char *plain_name(const struct job_decoder *decoder, const char *name)
{
    return decoder->job->percent_encoded ? percent_decode(name, decoder->in.arena) : name;
}

static const char *resolve(const struct job_decoder *decoder, const char *path)
{
    return path_in_session(plain_name(decoder, path), decoder->in.arena, decoder->in.err);
}

static bool decode_one_path(const struct job_decoder *decoder, struct span value, const char **path)
{
    struct span text = {0};
    if (!field_text(&decoder->in, value, &text))
        return false;
    if (!text.len)
        return error_set(decoder->in.err, ERR_INVALID, "is required, such as \"data/in.csv\"");
    *path = resolve(decoder, text.data);
    return *path;
}

bool decode_paths(const struct job_decoder *decoder, struct span value)
{
    struct strings *paths = &decoder->job->paths;
    size_t count = 0;
    if (!field_count(&decoder->in, value, JSON_ARRAY, MAX_READ_PATHS, &count))
        return false;
    if (count == 0)
        return error_set(decoder->in.err, ERR_INVALID, "is required, such as [\"out.csv\"]");
    paths->items = arena_alloc(decoder->in.arena, count * sizeof *paths->items);
    for (struct json_members item = {.rest = value}; json_next(&item); paths->count++)
        if (!decode_one_path(decoder, item.value, &paths->items[paths->count]))
            return error_wrap(decoder->in.err, "entry %zu", paths->count + 1);
    return true;
}

static bool add_path(const struct job_decoder *decoder, struct span value)
{
    const char *path = NULL;
    if (!decode_one_path(decoder, value, &path))
        return false;
    arena_append_copy(decoder->in.arena, &decoder->job->paths, path);
    return true;
}

bool decode_path(const struct job_decoder *decoder, struct span value)
{
    bool lists_top = decoder->job->op == OP_LIST && (!value.data || span_is(value, "\"\""));
    return add_path(decoder, lists_top ? span_of("\".\"") : value);
}

bool decode_to(const struct job_decoder *decoder, struct span value)
{
    return add_path(decoder, value);
}

/* It is a path as a listing gives it, and so is not resolved. */
bool decode_after(const struct job_decoder *decoder, struct span value)
{
    struct span text = span_of("");
    if (!field_text(&decoder->in, value, &text))
        return false;
    const char *after = plain_name(decoder, text.data);
    const char *folder = decoder->job->paths.items[0];
    if (strlen(after) > PATH_MAX)
        return error_set(decoder->in.err, ERR_INVALID, "is longer than any path");
    decoder->job->after = after;
    arena_append_copy(decoder->in.arena, &decoder->job->paths, path_in_listing(after, folder));
    return true;
}

bool decode_depth(const struct job_decoder *decoder, struct span value)
{
    decoder->job->depth = 1;
    return field_whole_number(&decoder->in, value, 1, MAX_DEPTH, &decoder->job->depth);
}

bool decode_recursive(const struct job_decoder *decoder, struct span value)
{
    return field_bool(&decoder->in, value, &decoder->job->recursive);
}

bool decode_if_sha256(const struct job_decoder *decoder, struct span value)
{
    struct span text = {0};
    if (!field_text(&decoder->in, value, &text))
        return false;
    if (text.data && decoder->job->file_count != 1)
        return error_set(decoder->in.err, ERR_INVALID, "needs exactly one entry in `files`");
    return !text.data || blob_hash_parse(text, decoder->job->if_sha256, decoder->in.err);
}

bool decode_offset(const struct job_decoder *decoder, struct span value)
{
    return field_whole_number(&decoder->in, value, 0, MAX_FILE_OFFSET, &decoder->job->offset);
}

bool decode_length(const struct job_decoder *decoder, struct span value)
{
    decoder->job->length = MAX_FILE_OFFSET;
    return field_whole_number(&decoder->in, value, 0, MAX_FILE_OFFSET, &decoder->job->length);
}

enum {
    PATH,
    CONTENT,
    BASE64,
    BLOB,
    EXECUTABLE,
    OFFSET,
    DELETE,
    TYPE,
    TARGET,
    MODE,
    REPLACE,
    COUNT
};
static const char *const member_names[COUNT] = {
    "path",   "content", "content_base64", "blob", "executable", "offset",
    "delete", "type",    "target",         "mode", "replace",
};

static bool check_only(const struct field_reader *in, const struct span *values, unsigned allowed,
                       const char *what)
{
    allowed |= 1U << PATH | 1U << DELETE;
    for (unsigned i = 0; i < COUNT; i++)
        if (values[i].data && !(allowed & 1U << i))
            return error_set(in->err, ERR_INVALID, "%s: does not go with %s; leave it out",
                             member_names[i], what);
    return true;
}

static bool decode_options(const struct field_reader *in, const struct span *values,
                           struct job_file *out)
{
    out->has_offset = values[OFFSET].data;
    out->has_mode = values[MODE].data;
    if (!field_whole_number(in, values[OFFSET], 0, MAX_FILE_OFFSET, &out->offset))
        return error_wrap(in->err, "offset");
    if (!field_whole_number(in, values[MODE], 0, ALLPERMS, &out->mode))
        return error_wrap(in->err, "mode");
    if (!field_bool(in, values[EXECUTABLE], &out->executable))
        return error_wrap(in->err, "executable");
    if (!field_bool(in, values[REPLACE], &out->replaces))
        return error_wrap(in->err, "replace");
    if (!field_bool(in, values[DELETE], &out->deletes))
        return error_wrap(in->err, "delete");
    return true;
}

static bool decode_link(const struct job_decoder *decoder, const struct span *values,
                        struct job_file *out)
{
    const struct field_reader *in = &decoder->in;
    struct span target = span_of("");
    if (!field_text(in, values[TARGET], &target))
        return error_wrap(in->err, "target");
    out->link_target = plain_name(decoder, target.data);
    if (!*out->link_target || strlen(out->link_target) >= PATH_MAX)
        return error_set(in->err, ERR_INVALID, "target: a link needs one, of under %d bytes",
                         PATH_MAX);
    return check_only(in, values, 1U << TYPE | 1U << TARGET, "a link");
}

static bool decode_regular(const struct field_reader *in, const struct span *values,
                           struct job_file *out)
{
    if (!values[CONTENT].data && !values[BASE64].data && !values[BLOB].data)
        return error_set(in->err, ERR_INVALID, "needs a path, and content, content_base64 or blob");
    return check_only(in, values, ~(1U << TARGET), "a file") &&
           field_content(in, member_names + CONTENT, values + CONTENT, &out->content);
}

static bool decode_by_type(const struct job_decoder *decoder, const struct span *values,
                           struct job_file *out)
{
    const struct field_reader *in = &decoder->in;
    struct span type = span_of("file");
    if (out->deletes)
        return check_only(in, values, 0, "delete");
    if (!field_text(in, values[TYPE], &type))
        return error_wrap(in->err, "type");
    out->is_folder = span_is(type, "folder");
    if (out->is_folder)
        return check_only(in, values, 1U << TYPE | 1U << MODE | 1U << REPLACE, "a folder");
    if (span_is(type, "link"))
        return decode_link(decoder, values, out);
    if (span_is(type, "file"))
        return decode_regular(in, values, out);
    return error_set(in->err, ERR_INVALID, "type: must be file, folder or link");
}

static bool decode_entry(const struct job_decoder *decoder, struct span value, struct job_file *out)
{
    const struct field_reader *in = &decoder->in;
    struct span values[COUNT] = {0};
    out->content = content_of(span_of(""));
    if (!field_split_object(in, value, member_names, values, COUNT) ||
        !decode_options(in, values, out))
        return false;
    if (!decode_one_path(decoder, values[PATH], &out->path))
        return error_wrap(in->err, "path");
    if (!decode_by_type(decoder, values, out))
        return false;
    struct span given = json_string(values[PATH], in->arena);
    if (!out->is_folder && (given.data[given.len - 1] == '/' || strcmp(out->path, ".") == 0))
        return error_set(in->err, ERR_INVALID, "path: names a folder; give a file inside it");
    return true;
}

bool decode_session_files(const struct job_decoder *decoder, struct span value)
{
    const struct field_reader *in = &decoder->in;
    struct job *job = decoder->job;
    if (!field_count(in, value, JSON_ARRAY, MAX_JOB_FILES, &job->file_count))
        return false;
    job->files = arena_alloc(in->arena, job->file_count * sizeof *job->files);
    size_t i = 0;
    for (struct json_members item = {.rest = value}; json_next(&item); i++)
        if (!decode_entry(decoder, item.value, &job->files[i]))
            return error_wrap(in->err, "entry %zu", i + 1);
    if (job->op == OP_WRITE && job->file_count == 0)
        return error_set(in->err, ERR_INVALID, "is required: what to write");
    return true;
}
