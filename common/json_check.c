/* Checks that text is JSON. common/json.h declares these functions. */
#include "common/json.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"

struct json_checker {
    const char *at, *end;
    const char *problem;
    size_t first_line, first_column; /* 0 unless the text is a piece of a file. */
};

static bool fail(struct json_checker *in, const char *problem)
{
    in->problem = in->at < in->end ? problem : "it ends too early";
    return false;
}

static bool take(struct json_checker *in, const char *text)
{
    size_t len = strlen(text);
    if ((size_t)(in->end - in->at) < len || memcmp(in->at, text, len) != 0)
        return false;
    in->at += len;
    return true;
}

static bool take_one_of(struct json_checker *in, const char *set)
{
    if (in->at == in->end || !*in->at || !strchr(set, *in->at))
        return false;
    in->at++;
    return true;
}

static void skip_space(struct json_checker *in)
{
    while (take_one_of(in, " \t\r\n"))
        ;
}

static bool take_digits(struct json_checker *in)
{
    const char *start = in->at;
    while (in->at < in->end && isdigit((unsigned char)*in->at))
        in->at++;
    return in->at > start;
}

static bool check_number(struct json_checker *in)
{
    take(in, "-");
    if (!take(in, "0") && !take_digits(in))
        return fail(in, "expected a value");
    if (take(in, ".") && !take_digits(in))
        return fail(in, "expected a digit");
    if (!take_one_of(in, "eE"))
        return true;
    take_one_of(in, "+-");
    if (!take_digits(in))
        return fail(in, "expected a digit");
    return true;
}

/* Returns -1 unless a \uXXXX escape comes next. */
static long take_code_unit(struct json_checker *in)
{
    char hex[5] = {0};
    if (!take(in, "\\u"))
        return -1;
    for (int i = 0; i < 4; i++) {
        if (in->at == in->end || !isxdigit((unsigned char)*in->at))
            return -1;
        hex[i] = *in->at++;
    }
    return strtol(hex, NULL, 16);
}

static bool check_escape(struct json_checker *in)
{
    if (in->end - in->at < 2 || in->at[1] != 'u') {
        in->at++;
        if (!take_one_of(in, "\"\\/bfnrt"))
            return fail(in, "unknown escape; write \\\\ for \\");
        return true;
    }
    long unit = take_code_unit(in);
    if (unit < 0)
        return fail(in, "\\u needs four hex digits");
    if (unit < 0xD800 || unit > 0xDFFF)
        return true;
    long low = unit < 0xDC00 ? take_code_unit(in) : -1;
    if (low < 0xDC00 || low > 0xDFFF)
        return fail(in, "a lone surrogate is not text; send such bytes as base64");
    return true;
}

static bool check_string(struct json_checker *in)
{
    if (!take(in, "\""))
        return fail(in, "expected a name in double quotes");
    while (in->at < in->end && *in->at != '"') {
        unsigned char byte = (unsigned char)*in->at;
        if (byte == '\\') {
            if (!check_escape(in))
                return false;
        } else if (byte < 0x20) {
            return fail(in, byte ? "a line break or control character in a string needs an escape"
                                 : "a raw NUL in a string; send such bytes as base64");
        } else if (byte < 0x80) {
            in->at++;
        } else {
            bool valid = false;
            size_t len = utf8_step((struct span){in->at, (size_t)(in->end - in->at)}, &valid);
            if (!valid)
                return fail(in, "the text is not UTF-8");
            in->at += len;
        }
    }
    if (!take(in, "\""))
        return fail(in, "it ends too early");
    return true;
}

static bool check_value(struct json_checker *in, int depth);

static bool check_key(struct json_checker *in)
{
    skip_space(in);
    if (!check_string(in))
        return false;
    skip_space(in);
    if (!take(in, ":"))
        return fail(in, "expected ':'");
    return true;
}

static bool check_members(struct json_checker *in, bool keyed, int depth)
{
    const char *close = keyed ? "}" : "]";
    if (depth > JSON_MAX_DEPTH)
        return fail(in, "nesting is deeper than 1000 levels");
    skip_space(in);
    if (take(in, close))
        return true;
    do {
        if ((keyed && !check_key(in)) || !check_value(in, depth))
            return false;
        skip_space(in);
    } while (take(in, ","));
    if (take(in, close))
        return true;
    return fail(in, keyed ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool check_value(struct json_checker *in, int depth)
{
    skip_space(in);
    if (in->at < in->end && *in->at == '"')
        return check_string(in);
    if (take_one_of(in, "{["))
        return check_members(in, in->at[-1] == '{', depth + 1);
    return take(in, "true") || take(in, "false") || take(in, "null") || check_number(in);
}

static bool report(const struct json_checker *in, const char *start, struct error *err)
{
    size_t line = 1;
    const char *line_start = start;
    for (const char *at = start; at < in->at; at++) {
        if (*at == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    size_t offset = (size_t)(in->at - line_start);
    if (in->first_line && line == 1)
        return error_set(err, ERR_INVALID, "not valid JSON at column %zu: %s",
                         in->first_column + offset, in->problem);
    return error_set(err, ERR_INVALID, "not valid JSON at line %zu, column %zu: %s",
                     (in->first_line ?: 1) + line - 1, offset + 1, in->problem);
}

static bool check_text(struct json_checker in, int depth, struct span text, struct span *value,
                       struct error *err)
{
    text = span_without_bom(text);
    if (text.len == 0)
        return error_set(err, ERR_INVALID, "not valid JSON: it is empty");
    in.at = text.data;
    in.end = text.data + text.len;
    if (take(&in, "\xFF\xFE") || take(&in, "\xFE\xFF"))
        return error_set(err, ERR_INVALID, "not valid JSON: it is UTF-16; save it as UTF-8");
    skip_space(&in);
    const char *start = in.at;
    if (!check_value(&in, depth))
        return report(&in, text.data, err);
    struct span found = {start, (size_t)(in.at - start)};
    skip_space(&in);
    if (in.at < in.end) {
        fail(&in, "more text follows the value");
        return report(&in, text.data, err);
    }
    *value = found;
    return true;
}

bool json_check(struct span text, struct span *value, struct error *err)
{
    return check_text((struct json_checker){0}, 0, text, value, err);
}

bool json_check_piece(size_t line, size_t column, struct span text, struct span *value,
                      struct error *err)
{
    return check_text((struct json_checker){.first_line = line, .first_column = column}, 0, text,
                      value, err);
}

bool json_check_inside(int depth, struct span text, struct span *value, struct error *err)
{
    return check_text((struct json_checker){0}, depth, text, value, err);
}
