#include "sandbox/build_transfer.h"

#include "common/clock.h"

enum { FETCH_TIMEOUT_MS = 60000 };

static bool receive_build(struct sandbox *box, struct build *build, struct error *err)
{
    int64_t deadline_ms = clock_ms() + FETCH_TIMEOUT_MS;
    while (!build->frames.overflowed) {
        struct frame frame;
        struct build_report report;
        enum receive_outcome outcome = sandbox_receive(box, &frame, deadline_ms, NULL, 0, err);
        if (outcome == RECEIVE_FAILED)
            return false;
        if (outcome != RECEIVE_FRAME || clock_left_ms(deadline_ms) == 0)
            return error_set(err, ERR_SYSTEM, "the container did not send its build in time");
        if (frame.type == FRAME_BUILD_END && frame_take_struct(&frame, &report, sizeof report)) {
            build->is_whole = report.is_whole;
            build->memory_bytes = MIN(report.memory_bytes, build->frames.max);
            return true;
        }
        if (frame.type != FRAME_BUILD_PIECE)
            break;
        frame_add(&build->frames, FRAME_BUILD_PIECE, (struct span){0}, frame.payload);
    }
    return error_set(err, ERR_SYSTEM, "the container sent a malformed build");
}

bool build_transfer_fetch(struct sandbox *box, struct build *build, struct error *err)
{
    uint64_t max_bytes = build->frames.max;
    sandbox_send(box, FRAME_FETCH_BUILD, SPAN_OF_STRUCT(max_bytes), (struct span){0});
    sandbox_flush(box);
    if (receive_build(box, build, err))
        return true;
    sandbox_mark_failed(box, err);
    return false;
}

void build_transfer_send(struct sandbox *box, const struct build *build)
{
    struct span rest = buf_span(&build->frames);
    for (struct frame frame; frame_take(&rest, &frame) == FRAME_WHOLE;)
        sandbox_send(box, FRAME_BUILD_PIECE, (struct span){0}, frame.payload);
}
