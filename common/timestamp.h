/* RFC 3339 times, as milliseconds since 1970. */
#pragma once

#include "common/base.h"

enum { TIMESTAMP_SIZE = 32 };

/* Accepts only a whole, real time with a zone, such as 2030-01-31T12:00:00.5+01:00. */
MUST_CHECK bool timestamp_parse(const char *text, int64_t *wall_ms);
/* In UTC, with milliseconds. */
void timestamp_format(int64_t wall_ms, char out[TIMESTAMP_SIZE]);
