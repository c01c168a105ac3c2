/* Aligned tables for a terminal. Cells are escaped and cut, so they may hold users' text. */
#pragma once

#include "common/buf.h"

#include <stdio.h>

enum {
    TEXT_TABLE_MAX_WIDTH = 256,
    TEXT_TABLE_HELD_ROWS = 1000, /* Longer tables are printed in parts, whose columns may widen. */
};

struct text_table_column {
    const char *title;
    size_t max_width; /* In terminal columns; 0 means TEXT_TABLE_MAX_WIDTH. */
    bool right;       /* Aligned to the right, for numbers. */
};

struct text_table;

/* Borrows the columns until text_table_end. */
struct text_table *text_table_begin(FILE *out, const struct text_table_column *columns,
                                    size_t count);

/* Each adds the next cell, left to right and row after row. Absent text, or NULL, shows as "-". */
void text_table_add_span(struct text_table *table, struct span text);
void text_table_add_text(struct text_table *table, const char *text);
void text_table_add_format(struct text_table *table, const char *format, ...) PRINTF(2, 3);

/* Prints what is left, with the titles even if there were no rows, and frees the table. */
void text_table_end(struct text_table *table);

/* Adds `text` as a cell would show it: escaped, and ending in an ellipsis if it would take more
 * than `max_width` terminal columns, which must be from 1 to TEXT_TABLE_MAX_WIDTH. Returns its
 * width. */
size_t text_table_fit(struct buf *out, struct span text, size_t max_width);
