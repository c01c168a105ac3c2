/* Reads a program's text however its editor ended the lines. */
#pragma once

#include "common/arena.h"

struct source_text {
    struct span text; /* With no BOM, LF for each line end, and a NUL after it. */
    /* The first line with a lone CR outside strings and here-documents, where other lines end in
     * LF. Or 0. It is always read as Bash, since a turn need not name its language. */
    size_t stray_cr_line;
};

/* `code` must have a NUL after it. The text borrows from it, or from the arena. */
struct source_text source_text_read(struct span code, bool is_bash, struct arena *arena);
