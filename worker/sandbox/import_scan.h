/* Finds the imports that a Python program is sure to make. It reads strings, comments, brackets and
 * import statements, and parses nothing else. */
#pragma once

#include "common/base.h"

struct sure_import {
    /* `from a.b import c` gives "a", "a.b" and "a.b.c", though the last may be no module. */
    const char *name;
    /* Before it the program has only imported, defined functions and named values. So nothing that
     * it does could change how the module loads. */
    bool is_leading;
};

/* Visits them in order, until `visit` returns false or the program changes its environment. */
void import_scan(const char *code, bool (*visit)(void *context, struct sure_import import),
                 void *context);
