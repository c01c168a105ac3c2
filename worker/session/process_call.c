#include "session/process_call.h"

#include "common/clock.h"

enum { ANSWER_TIMEOUT_MS = 120000, SLOW_ANSWER_MS = 500 };

void process_reply_free(struct process_reply *reply)
{
    buf_free(&reply->rest);
    for (int i = 0; i < STREAM_COUNT; i++)
        buf_free(&reply->streams[i]);
}

static void send_request(struct sandbox *side_call, const struct process_call *call)
{
    for (struct span rest = call->stdin_bytes; rest.len;)
        sandbox_send(side_call, FRAME_STDIN, (struct span){0},
                     span_take(&rest, MIN(rest.len, FRAME_CHUNK)));
    sandbox_send(side_call, FRAME_PROCESS, SPAN_OF_STRUCT(call->request), call->fields);
    sandbox_flush(side_call);
}

static bool take_frame(struct process_reply *reply, struct frame *frame)
{
    if (frame->type == FRAME_STDOUT)
        return buf_add_span(&reply->streams[STREAM_STDOUT], frame->payload);
    if (frame->type == FRAME_STDERR)
        return buf_add_span(&reply->streams[STREAM_STDERR], frame->payload);
    return frame->type == FRAME_PROCESS &&
           frame_take_struct(frame, &reply->report, sizeof reply->report) &&
           buf_add_span(&reply->rest, frame->payload);
}

/* The session keeps a low CPU weight unless that makes init slow, or each poll of a busy process
 * would cost two calls to the engine. */
static bool receive_reply(struct session *session, struct sandbox *side_call,
                          struct process_reply *reply, struct error *err)
{
    int64_t deadline_ms = clock_ms() + ANSWER_TIMEOUT_MS;
    for (struct frame frame = {0}; frame.type != FRAME_PROCESS;) {
        enum receive_outcome outcome =
            sandbox_receive(side_call, &frame, clock_ms() + SLOW_ANSWER_MS, NULL, 0, err);
        if (outcome == RECEIVE_FAILED)
            return false;
        if (outcome == RECEIVE_FRAME && !take_frame(reply, &frame))
            return error_set(err, ERR_SYSTEM, "the container sent an unexpected frame");
        if (outcome == RECEIVE_FRAME)
            continue;
        if (clock_ms() > deadline_ms)
            return error_set(err, ERR_SYSTEM, "the container did not answer in time");
        session_lend_weight(session);
    }
    return true;
}

bool process_call_make(struct session *session, struct sandbox *side_call,
                       const struct process_call *call, struct process_reply *reply,
                       struct error *err)
{
    process_reply_free(reply);
    reply->rest.max = FRAME_MAX_PAYLOAD;
    for (int i = 0; i < STREAM_COUNT; i++)
        reply->streams[i].max = call->max_output_bytes;
    send_request(side_call, call);
    if (!receive_reply(session, side_call, reply, err)) {
        sandbox_fail_all(session->box, err);
        return false;
    }
    sandbox_trim_buffers(side_call);
    return true;
}
