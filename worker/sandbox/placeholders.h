/* Fills in {heap_mb}, {stack_kb} and {stack_bytes}, which give runtimes that bound their own heap
 * and stack the sizes that fit a job's memory limit. It is for the texts of the settings, and never
 * for those of a job. */
#pragma once

#include "common/arena.h"
#include "guest/frame.h"

/* As frame_field_add_all, with the placeholders filled in. */
void placeholders_add_fields(struct buf *fields, enum field_tag tag, struct strings texts,
                             uint32_t memory_mb);
/* As arena_append_copies, with the placeholders filled in. */
void placeholders_append_copies(struct arena *arena, struct strings *to, struct strings from,
                                uint32_t memory_mb);
