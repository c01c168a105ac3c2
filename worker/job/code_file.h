/* Applies a job's `code_file`, which gives its program another name than the usual one. */
#pragma once

#include "common/arena.h"
#include "config/config.h"

/* Returns a copy of the language, in the arena, whose file and commands have that name. */
MUST_CHECK const struct language *code_file_apply(const struct language *language, const char *name,
                                                  struct arena *arena, struct error *err);
/* The end of the language's usual name, such as ".py". */
const char *code_file_extension(const struct language *language);
