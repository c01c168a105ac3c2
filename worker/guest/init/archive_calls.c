#include "guest/init/archive_calls.h"

#include "guest/init/archive_output.h"
#include "guest/init/archive_paths.h"
#include "guest/init/switch_user.h"
#include "guest/layout.h"

/* About what one page or one chunk may take. */
#define SPARE_BYTES (4 * MIB)

/* Rather than have the kernel kill one of the session's processes to make room. */
static bool check_memory(struct error *err)
{
    if (!cgroup_has_room(CGROUP_ROOT, SPARE_BYTES))
        return error_set(err, ERR_NO_MEMORY, "the session has used all of its limits.memory_mb");
    return true;
}

static void send_op(struct init *init, enum archive_op op)
{
    archive_send(&init->worker, (struct archive_message){.op = op}, (struct span){0});
}

static bool pack_page(struct archive_call *call, struct init *init, bool turn_runs,
                      struct error *err)
{
    bool done = false;
    /* A mode that is lifted for a moment would show in that turn's output. */
    if (turn_runs)
        return error_set(err, ERR_CONFLICT, "a turn has overtaken it");
    if (!check_memory(err) || !archive_pack_page(call->packer, &done, err))
        return false;
    send_op(init, done ? ARCHIVE_DONE : ARCHIVE_PAGE);
    if (done)
        archive_call_end(call);
    return true;
}

static bool unpack(struct archive_call *call, struct init *init, enum archive_op op,
                   struct span bytes, struct error *err)
{
    if (op == ARCHIVE_BYTES) {
        archive_unpack_add_bytes(call->unpacker, bytes);
        return true;
    }
    if (op == ARCHIVE_CHUNK)
        return check_memory(err) && archive_unpack_chunk(call->unpacker, err);
    if (!archive_unpack_end(call->unpacker, err))
        return false;
    send_op(init, ARCHIVE_DONE);
    archive_call_end(call);
    return true;
}

static bool begin(struct archive_call *call, struct init *init,
                  const struct archive_message *message, struct error *err)
{
    archive_call_end(call);
    if (message->op == ARCHIVE_UNPACK)
        call->unpacker = archive_unpack_begin(init);
    else
        call->packer = archive_pack_begin(&init->worker, message->number, err);
    return call->unpacker || call->packer;
}

bool archive_call_handle(struct archive_call *call, struct init *init, bool turn_runs,
                         struct frame *frame)
{
    struct archive_message message;
    struct error err = {0};
    bool unpacks = call->unpacker;
    bool ok = true;
    if (!frame_take_struct(frame, &message, sizeof message))
        return false;
    switch_user_for_files(JOB_USER);
    if (message.op == ARCHIVE_PACK || message.op == ARCHIVE_UNPACK)
        ok = begin(call, init, &message, &err);
    else if (call->packer && message.op == ARCHIVE_KNOWN)
        archive_pack_add_known(call->packer, frame->payload);
    else if (call->packer)
        ok = pack_page(call, init, turn_runs, &err);
    else if (call->unpacker)
        ok = unpack(call, init, (enum archive_op)message.op, frame->payload, &err);
    switch_user_for_files(0);
    if (!ok) {
        archive_send(&init->worker,
                     (struct archive_message){.op = ARCHIVE_FAILED, .number = err.code},
                     span_of(err.message));
        archive_call_end(call);
    }
    frame_stream_flush(&init->worker);
    return archive_has_lifted_modes() || unpacks;
}

void archive_call_end(struct archive_call *call)
{
    archive_pack_free(call->packer);
    archive_unpack_free(call->unpacker);
    *call = (struct archive_call){0};
}
