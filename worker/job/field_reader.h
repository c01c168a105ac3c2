/* Reads the members of a job's objects, with errors that name the field. */
#pragma once

#include "common/json.h"

struct field_reader {
    struct arena *arena;
    struct error *err;
};

/* Puts each member in values[i], where names[i] is its name; null and missing ones stay absent.
 * Fails on an unknown or repeated name. */
MUST_CHECK bool field_split_object(const struct field_reader *in, struct span object,
                                   const char *const *names, struct span *values, size_t count);

/* Each of these accepts an absent value, and leaves `out` alone then. */
MUST_CHECK bool field_has_type(const struct field_reader *in, struct span value,
                               enum json_type type);
MUST_CHECK bool field_text(const struct field_reader *in, struct span value, struct span *out);
MUST_CHECK bool field_name(const struct field_reader *in, struct span value, const char **out);
MUST_CHECK bool field_base64(const struct field_reader *in, struct span value, struct span *out);
MUST_CHECK bool field_bool(const struct field_reader *in, struct span value, bool *out);
MUST_CHECK bool field_whole_number(const struct field_reader *in, struct span value, uint64_t min,
                                   uint64_t max, uint64_t *out);
MUST_CHECK bool field_texts(const struct field_reader *in, struct span value, struct strings *out);

/* For a pair such as `stdin` and `stdin_base64`, of which one at most may be given. */
MUST_CHECK bool field_bytes(const struct field_reader *in, const char *name, struct span text,
                            struct span base64, struct span *out);

/* Checks that the value is an array or object with at most `max` members, and counts them. */
MUST_CHECK bool field_count(const struct field_reader *in, struct span value, enum json_type type,
                            size_t max, size_t *count);
