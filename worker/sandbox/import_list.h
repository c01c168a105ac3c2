/* The imports with which a program begins, in order. A fork server that has loaded one list can
 * run a program with another, if that changes the order of nothing that matters.
 *
 * `plain` names the modules whose place does not matter, such as the standard ones. Nor does that
 * of a package's submodules. Any other package may set things up for those that come after it. */
#pragma once

#include "common/base.h"

enum { IMPORT_LIST_SIZE = 1024 };

struct import_list {
    char names[IMPORT_LIST_SIZE]; /* A space follows each. */
};

/* As many of the code's leading imports as fit, each once. */
struct import_list import_list_read(const char *code);
/* False if it does not fit. */
bool import_list_add(struct import_list *list, struct span name);
/* Takes the first name off the text of a list. Empty at the end. */
struct span import_list_next(const char **names);

bool import_may_move(struct span name, struct strings plain);
/* A list that serves programs with either. */
struct import_list import_list_common(const struct import_list *left,
                                      const struct import_list *right, struct strings plain);
bool import_list_serves(const struct import_list *loaded, const struct import_list *program,
                        struct strings plain);
