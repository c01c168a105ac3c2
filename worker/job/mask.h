/* Replaces secrets' values with "***". This stops accidents: a program can always encode them. */
#pragma once

#include "job/result.h"

/* For one stream, which may come in pieces of any size. Start with `secrets` set. */
struct masker {
    struct strings secrets;
    struct buf held; /* The end of the last piece, which may be the start of a secret. */
};

/* `out` must have room for mask_room bytes. With `last`, nothing is held back. */
void masker_add(struct masker *masker, struct span bytes, bool last, struct buf *out);
void masker_free(struct masker *masker);
size_t mask_room(const struct masker *masker, size_t len);

/* Returns the same span if there is nothing to mask. */
struct span mask_text(struct strings secrets, struct span text, struct arena *arena);

/* All but the streams: data, the exception, the value, and files with their paths. */
void mask_reports(struct strings secrets, struct execution *execution);
