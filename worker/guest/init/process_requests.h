/* Answers the requests of guest/process_frames.h. */
#pragma once

#include "guest/init/session_server.h"

/* Call it once, first. */
void process_requests_set_up(struct session_server *session);
/* For a side call's FRAME_STDIN, and for its FRAME_PROCESS. */
void process_requests_add_stdin(struct span bytes);
void process_requests_answer(uint32_t call, struct frame *frame);
