/* Makes the requests of guest/process_frames.h, for a caller that shares or has acquired the
 * session. The session is lost after an error. */
#pragma once

#include "guest/process_frames.h"
#include "session/session.h"

struct process_reply {
    struct process_report report;
    struct buf rest; /* What followed the report. */
    struct buf streams[STREAM_COUNT];
};
void process_reply_free(struct process_reply *reply);
#define AUTO_PROCESS_REPLY __attribute__((cleanup(process_reply_free)))

struct process_call {
    struct process_request request;
    struct span fields, stdin_bytes;
    size_t max_output_bytes; /* Of each stream. */
};

/* `side_call` is from sandbox_open_call. It replaces `reply`, which starts as {0}. */
MUST_CHECK bool process_call_make(struct session *session, struct sandbox *side_call,
                                  const struct process_call *call, struct process_reply *reply,
                                  struct error *err);
