/* What the routes of E2B's process service share, and those that are in files of their own. */
#pragma once

#include "gateway/api/e2b/sandbox.h"

/* If not `ok`, answers with the error. Returns `ok`. */
bool command_check_message(struct request *request, bool ok, const struct error *err);
/* For a stream whose command has ended with its container. */
void command_fail_as_ended(struct request *request);
/* Answers with the error, unless the step was done. Its handlers must have `takes_invalid`. */
MUST_CHECK bool command_check_result(struct request *request, const struct result_view *result);
/* For a step that was refused for lack of room. Delays the request's next one, for longer each time
 * since *pause_ms was 0. */
void command_pause_next_step(struct request *request, int64_t *pause_ms);

/* command_stream.c */
void command_start(struct request *request, const struct gateway_services *services);
void command_connect(struct request *request, const struct gateway_services *services);

/* command_input.c */
void command_send_input(struct request *request, const struct gateway_services *services);
void command_stream_input(struct request *request, const struct gateway_services *services);
