/* Reads the chosen runs in the order of their start, a page at a time.
 *
 * Each page is a statement of its own, so a slow reader holds no transaction open. Runs that
 * start after the cursor's first read are left out. */
#pragma once

#include "db/audit_read.h"

/* Set the first five, and zero the rest. */
struct cursor {
    struct db *db;
    const struct audit_filter *filter;
    bool oldest_first, with_content;
    int64_t limit; /* Only the latest so many, in either order. 0 means all. */

    int64_t taken, newest_run;
    struct run_place after; /* The place before the next page. */
    struct db_rows *page, *large;
    size_t row;
    bool on_last_page;
};
#define AUTO_CURSOR __attribute__((cleanup(cursor_free)))

/* The record is valid until the next call. At the end its RECORD_RUN is absent. */
MUST_CHECK bool cursor_next(struct cursor *cursor, struct record *record, struct error *err);
void cursor_free(struct cursor *cursor);
