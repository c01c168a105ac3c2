/* Writes JSON straight into a capped buffer, so that a message's size is known as it grows.
 *
 * Each call adds one value, and the comma before it if one is due. `name` is the member's name,
 * which must need no escapes, or NULL outside an object. Check `overflowed` at the end. */
#pragma once

#include "common/buf.h"

void json_open_object(struct buf *out, const char *name);
void json_close_object(struct buf *out);
void json_open_array(struct buf *out, const char *name);
void json_close_array(struct buf *out);

/* NULs and invalid UTF-8 become U+FFFD. An absent span, or NULL, becomes null. */
void json_put_span(struct buf *out, const char *name, struct span text);
void json_put_text(struct buf *out, const char *name, const char *text);
void json_put_texts(struct buf *out, const char *name, struct strings texts);
void json_put_base64(struct buf *out, const char *name, struct span bytes);
void json_put_int(struct buf *out, const char *name, int64_t value);
/* NaN becomes null. */
void json_put_double(struct buf *out, const char *name, double value);
void json_put_bool(struct buf *out, const char *name, bool value);
/* `value` must have passed json_check. An absent span becomes null. */
void json_put_raw(struct buf *out, const char *name, struct span value);
/* Copies a member that json_next found into the open object. */
void json_put_member(struct buf *out, struct span quoted_key, struct span value);
