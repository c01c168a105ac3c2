/* Gives a session whose interpreter was started ahead the limits of the open that takes it. */
#pragma once

#include "guest/init/init.h"

/* Answers FRAME_RESIZE. */
MUST_CHECK bool session_resize(struct init *init, struct frame *frame, struct error *err);
