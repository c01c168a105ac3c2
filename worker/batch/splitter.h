/* Cuts a stream of bytes into a batch's entries: JSON Lines, pretty-printed objects one after
 * another, or the members of one array. It only finds boundaries, and finds them again after a
 * damaged entry; whether an entry is JSON is for json_check to say. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

struct batch_entry {
    struct span text;
    uint64_t line, column; /* Where it starts, from 1. */
    enum { ENTRY_WHOLE, ENTRY_TOO_LONG, ENTRY_ARRAY_UNCLOSED } kind;
};

struct splitter;
struct splitter *splitter_create(size_t max_entry_bytes);
void splitter_free(struct splitter *splitter);

enum { SPLITTER_CHUNK = 64 * 1024 };
/* Gives it up to SPLITTER_CHUNK bytes, or none at the end. Call only after SPLIT_NEEDS_INPUT. */
void splitter_feed(struct splitter *splitter, struct span bytes);

enum split { SPLIT_ENTRY, SPLIT_NEEDS_INPUT, SPLIT_END, SPLIT_FAILED };
/* The entry's text is valid until the next call. Fails if the input is not UTF-8 text at all. */
MUST_CHECK enum split splitter_next(struct splitter *splitter, struct batch_entry *entry,
                                    struct error *err);
uint64_t splitter_bytes_used(const struct splitter *splitter);
