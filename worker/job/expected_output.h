/* Compares output with what a case expects, as it arrives, so that none of it need be kept.
 * White space at line ends and blank lines at the end make no difference. */
#pragma once

#include "common/buf.h"

struct expected_output {
    struct buf text; /* Without the white space that makes no difference. */
    size_t matched;  /* Up to the last byte that was not white space within a line. */
    size_t spaces;   /* White space since, which counts only if the line goes on. */
    bool spaces_differ, differs;
};

struct expected_output expected_output_create(struct span text);
void expected_output_add(struct expected_output *expected, struct span output);
bool expected_output_matched(const struct expected_output *expected);
void expected_output_free(struct expected_output *expected);
