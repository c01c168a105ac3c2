#include "job/expected_output.h"

#include <ctype.h>

static void trim_end(struct buf *text, bool newlines_too)
{
    size_t len = text->len;
    while (len && isspace((unsigned char)text->data[len - 1]) &&
           (newlines_too || text->data[len - 1] != '\n'))
        len--;
    buf_truncate(text, len);
}

struct expected_output expected_output_create(struct span expected)
{
    struct expected_output matcher = {.expected.max = expected.len};
    for (size_t i = 0; i < expected.len; i++) {
        if (expected.data[i] == '\n')
            trim_end(&matcher.expected, false);
        buf_add(&matcher.expected, &expected.data[i], 1);
    }
    trim_end(&matcher.expected, true);
    return matcher;
}

static bool expects(const struct expected_output *matcher, size_t at, char byte)
{
    return at < matcher->expected.len && matcher->expected.data[at] == byte;
}

static void add_byte(struct expected_output *matcher, char byte)
{
    if (byte != '\n' && isspace((unsigned char)byte)) {
        matcher->spaces_differ |= !expects(matcher, matcher->matched + matcher->spaces++, byte);
        return;
    }
    if (byte != '\n') {
        matcher->differs |= matcher->spaces_differ;
        matcher->matched += matcher->spaces;
    }
    matcher->spaces = 0;
    matcher->spaces_differ = false;
    if (byte != '\n' || matcher->matched != matcher->expected.len)
        matcher->differs |= !expects(matcher, matcher->matched++, byte);
}

void expected_output_add(struct expected_output *matcher, struct span output)
{
    for (size_t i = 0; i < output.len && !matcher->differs; i++)
        add_byte(matcher, output.data[i]);
}

bool expected_output_matched(const struct expected_output *matcher)
{
    return !matcher->differs && matcher->matched == matcher->expected.len;
}

void expected_output_free(struct expected_output *matcher)
{
    buf_free(&matcher->expected);
}
