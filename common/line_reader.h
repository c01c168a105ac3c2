/* Splits what a descriptor gives into lines of bounded length, for a caller that polls. */
#pragma once

#include "common/buf.h"

/* Start with {.fd = …, .max_line = N}. */
struct lines {
    int fd;
    size_t max_line;
    bool ended; /* Nothing more can be read, though lines may be left. */

    struct buf pending;
    size_t taken, searched;
    bool too_long;
};

/* Reads once, so it blocks unless the descriptor is readable. Take every line before the next. */
void lines_fill(struct lines *lines);
/* Gives a line without its newline, valid until lines_fill; absent if it was too long. */
bool lines_next(struct lines *lines, struct span *line);
void lines_free(struct lines *lines);
#define AUTO_LINES __attribute__((cleanup(lines_free)))
