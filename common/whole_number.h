/* Reads a whole number that a person has typed. */
#pragma once

#include "common/error.h"

/* Takes only digits. The message begins with `label`, which names the flag or the parameter. */
MUST_CHECK bool whole_number_parse(const char *label, const char *text, int64_t least, int64_t most,
                                   int64_t *number, struct error *err);
