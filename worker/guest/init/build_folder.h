/* Sends what a compiler has left in BUILD_FOLDER to the worker, in pieces, and makes the same
 * folder from those pieces in another job. Only this file knows what a piece holds. */
#pragma once

#include "guest/init/frame_stream.h"

/* For a FRAME_FETCH_BUILD. None of the compiler's processes may be alive. */
MUST_CHECK bool build_folder_send(struct frame_stream *worker, struct frame *frame,
                                  struct error *err);
/* For a FRAME_BUILD_PIECE. */
MUST_CHECK bool build_folder_add_piece(struct frame *frame, struct error *err);
