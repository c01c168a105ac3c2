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

struct expected_output expected_output_create(struct span text)
{
    struct expected_output expected = {.text.max = text.len};
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '\n')
            trim_end(&expected.text, false);
        buf_add(&expected.text, &text.data[i], 1);
    }
    trim_end(&expected.text, true);
    return expected;
}

static bool expects(const struct expected_output *expected, size_t at, char byte)
{
    return at < expected->text.len && expected->text.data[at] == byte;
}

static void add_byte(struct expected_output *expected, char byte)
{
    if (byte != '\n' && isspace((unsigned char)byte)) {
        if (!expects(expected, expected->matched + expected->spaces, byte))
            expected->spaces_differ = true;
        expected->spaces++;
        return;
    }
    if (byte != '\n') {
        if (expected->spaces_differ)
            expected->differs = true;
        expected->matched += expected->spaces;
    }
    expected->spaces = 0;
    expected->spaces_differ = false;
    if (byte == '\n' && expected->matched == expected->text.len)
        return; /* A blank line at the end. */
    if (!expects(expected, expected->matched, byte))
        expected->differs = true;
    expected->matched++;
}

void expected_output_add(struct expected_output *expected, struct span output)
{
    for (size_t i = 0; i < output.len && !expected->differs; i++)
        add_byte(expected, output.data[i]);
}

bool expected_output_matched(const struct expected_output *expected)
{
    return !expected->differs && expected->matched == expected->text.len;
}

void expected_output_free(struct expected_output *expected)
{
    buf_free(&expected->text);
}
