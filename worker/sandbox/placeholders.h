/* Gives runtimes that bound their own heap and stack the sizes that fit a job's memory limit. */
#pragma once

#include "guest/frame.h"

/* As field_add_all, with {heap_mb}, {stack_kb} and {stack_bytes} filled in. It is for the texts of
 * the settings, and never for those of a job. */
void placeholders_add_fields(struct buf *fields, enum field_tag tag, struct strings texts,
                             uint32_t memory_mb);
