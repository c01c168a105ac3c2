/* Replaces exact text in a file's bytes, and changes no other byte. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

struct text_edit {
    struct span old_text, new_text;
    bool replaces_all;
};

/* Adds the edited content to `out`, and counts the replacements. In a file whose lines all end in
 * CR LF, an LF in either text stands for that. An error tells a model how to mend the edit. */
MUST_CHECK bool text_edit_apply(struct text_edit edit, struct span content, struct buf *out,
                                size_t *count, struct error *err);
