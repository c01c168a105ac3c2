/* Parses and formats points in time, which are held as milliseconds since 1970. */
#pragma once

#include "common/error.h"

enum { TIMESTAMP_SIZE = 32 };

/* Accepts only a whole, real RFC 3339 time with a zone, such as 2030-01-31T12:00:00.5+01:00. */
MUST_CHECK bool timestamp_parse(const char *text, int64_t *wall_ms);
/* Parses a time as a person types it: an age (90s, 2h, 1d12h, 2w), "now", "today", "yesterday", a
 * date, a date with a time, or RFC 3339. A date is its midnight, and what names no zone is in UTC.
 * An age that reaches back before 1970 gives 0. */
MUST_CHECK bool timestamp_parse_human(const char *text, int64_t now_ms, int64_t *wall_ms,
                                      struct error *err);
/* Writes RFC 3339 in UTC, with milliseconds. */
void timestamp_format(int64_t wall_ms, char out[TIMESTAMP_SIZE]);
