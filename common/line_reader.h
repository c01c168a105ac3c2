/* Splits what a descriptor gives into lines of bounded length, for a caller that polls. */
#pragma once

#include "common/buf.h"

/* Start with {.fd = …, .max_line = N}. */
struct line_reader {
    int fd;
    size_t max_line;
    bool ended; /* Nothing more can be read, though lines may be left. */

    struct buf pending;
    size_t taken, searched;
    bool too_long;
};

/* Reads once, so it blocks unless the descriptor is readable. Take every line before the next. */
void line_reader_fill(struct line_reader *lines);
/* Gives a line without its newline, valid until line_reader_fill; absent if it was too long. */
bool line_reader_next(struct line_reader *lines, struct span *line);
void line_reader_free(struct line_reader *lines);
#define AUTO_LINE_READER __attribute__((cleanup(line_reader_free)))
