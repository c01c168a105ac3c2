/* A point in time as a person types it. */
#pragma once

#include "common/error.h"

/* Takes an age (90s, 2h, 1d12h, 2w), "now", "today", "yesterday", a date, a date with a time, or
 * RFC 3339. A date is its midnight, and what names no zone is in UTC. Times are in milliseconds
 * since 1970; an age that reaches back further gives 0. */
MUST_CHECK bool timestamp_parse_relative(const char *text, int64_t now_ms, int64_t *wall_ms,
                                         struct error *err);
