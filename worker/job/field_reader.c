#include "job/field_reader.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/suggest.h"
#include "job/job.h"

enum { MAX_TEXTS = 10000 };

static bool report_unknown(const struct field_reader *in, const char *name,
                           const char *const *names, size_t count)
{
    struct suggestion suggestion = {.given = name};
    for (size_t i = 0; i < count; i++)
        suggestion_offer(&suggestion, names[i]);
    return error_set(in->err, ERR_INVALID, "unknown field \"%.64s\"; did you mean \"%s\"?", name,
                     suggestion.name);
}

bool field_split_object(const struct field_reader *in, struct span object, const char *const *names,
                        struct span *values, size_t count)
{
    if (json_type_of(object) != JSON_OBJECT)
        return error_set(in->err, ERR_INVALID, "must be a JSON object, not %s",
                         json_type_name(json_type_of(object)));
    bool seen[count];
    memset(seen, 0, sizeof seen);
    for (struct json_members member = {.rest = object}; json_next(&member);) {
        struct span name = json_string(member.key, in->arena);
        size_t i = 0;
        while (i < count && !span_is(name, names[i]))
            i++;
        if (i == count)
            return report_unknown(in, name.data, names, count);
        if (seen[i])
            return error_set(in->err, ERR_INVALID, "the field \"%s\" is repeated; give it once",
                             names[i]);
        seen[i] = true;
        if (json_type_of(member.value) != JSON_NULL)
            values[i] = member.value;
    }
    return true;
}

bool field_has_type(const struct field_reader *in, struct span value, enum json_type type)
{
    if (!value.data || json_type_of(value) == type)
        return true;
    return error_set(in->err, ERR_INVALID, "must be %s, not %s", json_type_name(type),
                     json_type_name(json_type_of(value)));
}

bool field_text(const struct field_reader *in, struct span value, struct span *out)
{
    if (!field_has_type(in, value, JSON_STRING))
        return false;
    struct span text = json_string(value, in->arena);
    if (!text.data)
        return true;
    if (strlen(text.data) != text.len)
        return error_set(in->err, ERR_INVALID,
                         "holds a NUL, which text may not; send bytes as stdin_base64, or as a "
                         "file's content_base64");
    *out = text;
    return true;
}

bool field_name(const struct field_reader *in, struct span value, const char **out)
{
    struct span text = {0};
    if (!field_text(in, value, &text))
        return false;
    if (text.data && (text.len == 0 || text.len > MAX_ID_BYTES))
        return error_set(in->err, ERR_INVALID, "must have 1 to %d bytes", MAX_ID_BYTES);
    *out = text.data ?: *out;
    return true;
}

bool field_base64(const struct field_reader *in, struct span value, struct span *out)
{
    AUTO_ARENA struct arena scratch = {0};
    AUTO_BUF struct buf bytes = {.max = value.len};
    if (!value.data)
        return true;
    if (!field_has_type(in, value, JSON_STRING))
        return false;
    if (!base64_decode(&bytes, json_string(value, &scratch)))
        return error_set(in->err, ERR_INVALID,
                         "is not base64 (the standard alphabet, with + and /)");
    *out = (struct span){arena_copy(in->arena, buf_span(&bytes)), bytes.len};
    return true;
}

bool field_bool(const struct field_reader *in, struct span value, bool *out)
{
    if (value.data)
        *out = span_is(value, "true");
    return field_has_type(in, value, JSON_BOOL);
}

bool field_whole_number(const struct field_reader *in, struct span value, uint64_t min,
                        uint64_t max, uint64_t *out)
{
    double number = json_number(value);
    if (!value.data)
        return true;
    if (json_type_of(value) != JSON_NUMBER || number != floor(number) || number < (double)min ||
        number > (double)max)
        return error_set(in->err, ERR_INVALID,
                         "must be a whole number from %" PRIu64 " to %" PRIu64, min, max);
    *out = (uint64_t)number;
    return true;
}

bool field_count(const struct field_reader *in, struct span value, enum json_type type, size_t max,
                 size_t *count)
{
    if (!field_has_type(in, value, type))
        return false;
    size_t found = json_count(value);
    if (found > max)
        return error_set(in->err, ERR_INVALID, "has %zu entries, and the most is %zu", found, max);
    *count = found;
    return true;
}

bool field_texts(const struct field_reader *in, struct span value, struct strings *out)
{
    if (!value.data)
        return true;
    if (!field_count(in, value, JSON_ARRAY, MAX_TEXTS, &out->count))
        return false;
    out->items = arena_alloc(in->arena, out->count * sizeof *out->items);
    size_t i = 0;
    for (struct json_members item = {.rest = value}; json_next(&item); i++) {
        struct span text = {0};
        if (!field_text(in, item.value, &text))
            return error_wrap(in->err, "entry %zu", i + 1);
        out->items[i] = text.data;
    }
    return true;
}

bool field_blob(const struct field_reader *in, struct span value, struct content *out)
{
    struct span given = {0};
    if (!field_text(in, value, &given))
        return false;
    if (!given.data)
        return true;
    char *hash = arena_alloc(in->arena, SHA256_HEX_SIZE);
    if (!blob_hash_parse(given, hash, in->err))
        return false;
    struct named_blob *blob = arena_alloc(in->arena, sizeof *blob);
    *blob = (struct named_blob){.next = *in->blobs, .hash = hash};
    *in->blobs = blob;
    *out = (struct content){.blob = blob};
    return true;
}

bool field_content(const struct field_reader *in, const char *const *names,
                   const struct span *values, struct content *out)
{
    for (int form = 0; form < CONTENT_FORMS; form++)
        for (int other = form + 1; other < CONTENT_FORMS; other++)
            if (values[form].data && values[other].data)
                return error_set(in->err, ERR_INVALID, "give %s or %s, not both", names[form],
                                 names[other]);
    if (!field_text(in, values[AS_TEXT], &out->bytes))
        return error_wrap(in->err, "%s", names[AS_TEXT]);
    if (!field_base64(in, values[AS_BASE64], &out->bytes))
        return error_wrap(in->err, "%s", names[AS_BASE64]);
    if (!field_blob(in, values[AS_BLOB], out))
        return error_wrap(in->err, "%s", names[AS_BLOB]);
    return true;
}
