/* Prepares the text of a settings file for libconfig. Only common/settings.c needs it. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* libconfig compares each member of a group with all before it, which takes quadratic time. So the
 * later rows of a long section move into a list of this name, each in a group of its own:
 *
 *     tenants = { a = {}; ... more-rows* = ({ y = {}; }, { z = {}; }) }
 *
 * libconfig then cannot see that one of these repeats a name. */
#define MORE_ROWS "more-rows*"

/* Refuses what libconfig would misread in silence. Otherwise fills `out`, whose cap it sets, with
 * the text to parse, in which each line keeps its number. An error names `origin` and the line. */
MUST_CHECK bool settings_text_prepare(const char *origin, struct span text, struct buf *out,
                                      struct error *err);
