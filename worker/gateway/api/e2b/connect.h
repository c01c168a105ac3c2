/* The Connect RPC protocol, with JSON messages and no compression, as E2B's SDK speaks it.
 *
 * A unary call is a POST of one message, answered by one. In a streaming call each message is in a
 * frame: a byte of flags, four of length, and the JSON. The answer's last frame tells the outcome.
 */
#pragma once

#include "gateway/request.h"

/* Whether the first frame is whole. */
bool connect_has_frame(struct span frames);
/* Takes the first frame off `frames`, and gives its message, which is a checked JSON object. */
MUST_CHECK bool connect_take_frame(struct span *frames, struct span *message, struct error *err);

/* The request's only message, whichever form it has: a checked JSON object in its body. On failure
 * the request is answered. */
MUST_CHECK bool connect_read_message(struct request *request, struct span *message);
/* Ends a call that has one message for its answer. Takes `message` over. */
void connect_answer(struct request *request, struct buf message);
void connect_answer_empty(struct request *request);

/* Each ends a call of either form with an error, also after its stream has begun. `code` is one of
 * Connect's, such as "not_found", "already_exists" or "invalid_argument". */
void connect_fail(struct request *request, const char *code, const char *format, ...) PRINTF(3, 4);
/* For a protocol's answer_error. A session that has ended becomes a sandbox that is gone. */
void connect_answer_error(struct request *request, const struct http_error *error);

/* `keep_alive` is a message that means nothing to the client. */
void connect_begin_stream(struct request *request, const char *keep_alive);
void connect_send(struct request *request, struct span message);
void connect_end_stream(struct request *request);
