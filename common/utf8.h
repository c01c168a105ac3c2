#pragma once

#include "common/buf.h"

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"

/* Measures what the non-empty `bytes` start with: one character, or the longest run that could
 * have begun one, which Unicode says to replace with a single U+FFFD. */
size_t utf8_step(struct span bytes, bool *valid);

/* Valid UTF-8 with no NUL. */
bool utf8_is_text(struct span bytes);
/* Adds `bytes`, with U+FFFD for each NUL and each invalid run. */
void utf8_add_repaired(struct buf *out, struct span bytes);
/* As above, but with control characters written as \n or \x1b, so that the text can neither
 * forge a log line nor drive a terminal. */
void utf8_add_escaped(struct buf *out, struct span bytes);

/* At most `max` bytes from one end, without splitting a character. */
struct span utf8_head(struct span bytes, size_t max);
struct span utf8_tail(struct span bytes, size_t max);

/* Returns how many bytes it wrote, four at most. */
size_t utf8_encode(uint32_t code_point, char *out);
