/* Puts into words what a step's result says of its session's checkpoints. */
#pragma once

#include "job/result_view.h"

/* Adds a line for each of `restored`, `not_kept`, `previous_image` and `checkpoint_skipped`. */
void session_notes_add(struct buf *notes, const struct result_view *result);
/* Whether `state_lost` means more than that a variable was not kept. */
bool session_notes_interpreter_restarted(const struct result_view *result);
