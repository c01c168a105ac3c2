/* Decides whether what has been typed at a prompt is ready to run. It reads brackets, quotes and a
 * few words, not the grammar, so a prompt needs another way to end an entry too. */
#pragma once

#include "common/base.h"

enum prompt_syntax { SYNTAX_PYTHON, SYNTAX_SHELL, SYNTAX_BRACES };

enum prompt_syntax prompt_syntax_of(const char *language);
/* `text` is whole lines, each with its newline. */
bool prompt_is_complete(enum prompt_syntax syntax, const char *text);
