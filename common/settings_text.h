/* Prepares the text of a settings file for libconfig. Only common/settings.c needs it. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* Refuses what libconfig would misread in silence. Otherwise fills `out`, whose cap it sets, with
 * the text to parse, in which each line keeps its number. An error names `origin` and the line. */
MUST_CHECK bool settings_text_prepare(const char *origin, struct span text, struct buf *out,
                                      struct error *err);
