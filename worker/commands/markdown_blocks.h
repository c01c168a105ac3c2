/* Finds the fenced code blocks of a Markdown text, such as a model's reply. */
#pragma once

#include "common/buf.h"

struct code_block {
    char tag[32];    /* The first word after the opening fence, or empty. */
    size_t line;     /* Of the opening fence, from 1. */
    bool closed;     /* If not, the text ended inside it. */
    struct buf code; /* Without the fence's indentation. The caller frees it. */
};

/* Start with {.rest = the text}, which may hold any bytes. */
struct markdown {
    struct span rest;
    size_t lines_read;
};

/* Returns false, and leaves `block` alone, if there is no further block. Fences are CommonMark's,
 * but may be indented by any amount or follow a list's marker. Block quotes are passed over. */
bool markdown_next_block(struct markdown *markdown, struct code_block *block);
