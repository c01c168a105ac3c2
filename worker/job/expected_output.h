/* Compares output with what a case expects, as it arrives, so that none of it need be kept.
 * White space at line ends and blank lines at the end make no difference. */
#pragma once

#include "common/buf.h"

struct matcher {
    struct buf expected;
    size_t matched; /* Up to the last byte that was not white space within a line. */
    size_t spaces;  /* White space since, which counts only if the line goes on. */
    bool spaces_differ, differs;
};

struct matcher matcher_create(struct span expected);
void matcher_add(struct matcher *matcher, struct span output);
bool matcher_matched(const struct matcher *matcher);
void matcher_free(struct matcher *matcher);
