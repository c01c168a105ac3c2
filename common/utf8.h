/* Checks, repairs, escapes and cuts UTF-8 text. */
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
/* As above, but with control characters written as \n, \x1b or \u202e, so that the text cannot
 * forge a log line, drive a terminal or reorder what is shown. It grows four times at most. */
void utf8_add_escaped(struct buf *out, struct span bytes);
/* Adds JSON that means the same, with its bidirectional controls escaped. It grows three times at
 * most. */
void utf8_add_json_escaped(struct buf *out, struct span json);

/* At most `max` bytes from one end, without splitting a character. */
struct span utf8_head(struct span bytes, size_t max);
struct span utf8_tail(struct span bytes, size_t max);

/* Returns how many bytes it wrote, four at most. */
size_t utf8_encode(uint32_t code_point, char *out);
