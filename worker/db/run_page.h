/* Finds one page of one tenant's runs, with work that does not grow with the audit. What it finds
 * never depends on another tenant's runs. */
#pragma once

#include "db/audit_read.h"

enum { RUN_PAGE_MAX_WINDOWS = 4 };

/* Set the first four, and zero the rest. */
struct run_page {
    const struct audit_filter *filter; /* It has a tenant, and one value at most for each key. */
    bool oldest_first;
    size_t limit;
    struct run_place after; /* Or none, for the first page. */

    struct record *records; /* Without their content. */
    size_t count;
    /* The `after` of the next page, or none at the end. Under several filters there may be one
     * though this page is short, since only so many runs are looked through at a time. */
    struct run_place next;

    struct db_rows *rows[RUN_PAGE_MAX_WINDOWS];
};
#define AUTO_RUN_PAGE __attribute__((cleanup(run_page_free)))

/* Only within a transaction, for the rest of which it keeps the planner from sorting. */
MUST_CHECK bool run_page_read(struct db *db, struct run_page *page, struct error *err);
void run_page_free(struct run_page *page);
