/* Judges whether what has been typed at a prompt is ready to run. It reads brackets, quotes and a
 * few words, not the grammar, so a prompt needs another way to end an entry too. */
#pragma once

#include "common/base.h"

enum entry_syntax { ENTRY_PYTHON, ENTRY_SHELL, ENTRY_BRACES };

enum entry_syntax entry_syntax_of(const char *language);
/* `text` is whole lines, each with its newline. */
bool entry_is_complete(enum entry_syntax syntax, const char *text);
