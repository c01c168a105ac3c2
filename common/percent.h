/* Percent-encoding, by which JSON and URLs carry any bytes. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"

/* Encodes only "%", and the bytes that are not UTF-8. */
const char *percent_encode_name(const char *name, struct arena *arena);
/* A "%" that does not begin two hex digits, or that begins "%00", stays as it is. */
void percent_add_decoded(struct buf *out, struct span text);
const char *percent_decode(const char *text, struct arena *arena);
