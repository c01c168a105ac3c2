#include "session/archive_call.h"

#include <poll.h>

#include "common/clock.h"
#include "common/thread.h"

/* init works on one while the worker stores what the other has brought. */
enum { PAGES_AHEAD = 2 };
enum { MOST_WALKS = 3, LOAD_TIMEOUT_MS = 60000 };

struct archive_call {
    struct sandbox *box;
    int cancel_fd;
    int64_t deadline_ms;
    struct archive_message message; /* The latest from init, and the bytes that came with it. */
    struct span bytes;
};

static struct sandbox *open_call(const struct session *session, struct error *err)
{
    struct sandbox *box = sandbox_open_call(session->box);
    if (!box)
        error_format(err, ERR_CONFLICT, "the session has too many steps under way");
    return box;
}

static void send_message(const struct archive_call *call, struct archive_message message,
                         struct span bytes)
{
    sandbox_send(call->box, FRAME_ARCHIVE, SPAN_OF_STRUCT(message), bytes);
}

static void send_op(const struct archive_call *call, enum archive_op op)
{
    send_message(call, (struct archive_message){.op = op}, (struct span){0});
    sandbox_flush(call->box);
}

static bool take_failure(const struct archive_call *call, struct error *err)
{
    uint64_t code = call->message.number;
    if (code != ERR_TOO_LARGE && code != ERR_NO_MEMORY && code != ERR_INVALID &&
        code != ERR_CONFLICT)
        code = ERR_SYSTEM;
    return error_set(err, (enum error_code)code, "%.*s", (int)call->bytes.len, call->bytes.data);
}

static bool receive(struct archive_call *call, struct error *err)
{
    struct pollfd cancel = {.fd = call->cancel_fd, .events = POLLIN};
    struct frame frame;
    switch (sandbox_receive(call->box, &frame, call->deadline_ms, &cancel, 1, err)) {
    case RECEIVE_INTERRUPTED:
        return error_set(err, ERR_CONFLICT, "it was cancelled");
    case RECEIVE_TIMED_OUT:
        return error_set(err, ERR_SYSTEM, "the container did not answer in time");
    case RECEIVE_FAILED:
        err->code = ERR_SYSTEM;
        return false;
    default:
        break;
    }
    if (frame.type != FRAME_ARCHIVE ||
        !frame_take_struct(&frame, &call->message, sizeof call->message))
        return error_set(err, ERR_SYSTEM, "the container sent an unexpected frame");
    call->bytes = frame.payload;
    return call->message.op != ARCHIVE_FAILED || take_failure(call, err);
}

/* One pass over the files. */
struct walk {
    struct checkpoint_draft *draft;
    struct not_kept *not_kept;
    bool is_last, is_unsettled;
    struct buf chunk;
};

static void send_known_keys(const struct archive_call *call, struct span known)
{
    AUTO_BUF struct buf keys = {.max = FRAME_CHUNK};
    while (known.len) {
        buf_add(&keys, span_take(&known, sizeof(struct known_chunk)).data, sizeof(struct digest));
        if (keys.len == keys.max || known.len == 0) {
            send_message(call, (struct archive_message){.op = ARCHIVE_KNOWN}, buf_span(&keys));
            buf_truncate(&keys, 0);
        }
    }
}

static bool take_chunk(struct walk *walk, const struct archive_message *message, struct error *err)
{
    held_secrets_scan_files(&walk->draft->secrets, buf_span(&walk->chunk));
    bool ok = walk->chunk.len ? draft_add_bytes(walk->draft, message->stamp, message->digest,
                                                buf_span(&walk->chunk), err)
                              : draft_add_known(walk->draft, message->stamp, message->digest, err);
    buf_truncate(&walk->chunk, 0);
    return ok;
}

static bool take_message(struct walk *walk, const struct archive_call *call, struct error *err)
{
    uint64_t op = call->message.op;
    if (op == ARCHIVE_BYTES && !buf_add_span(&walk->chunk, call->bytes))
        return error_set(err, ERR_SYSTEM, "the container sent a chunk that is too large");
    if (op == ARCHIVE_CHUNK)
        return take_chunk(walk, &call->message, err);
    if (op == ARCHIVE_PAGE) {
        if (!draft_check(walk->draft, err))
            return false;
        send_op(call, ARCHIVE_NEXT);
    }
    if (op == ARCHIVE_UNSETTLED)
        walk->is_unsettled = true;
    if (op == ARCHIVE_LEFT_OUT || (op == ARCHIVE_UNSETTLED && walk->is_last))
        not_kept_add(walk->not_kept, walk->draft->session->secret_values, call->bytes);
    return true;
}

static bool walk_once(struct walk *walk, struct error *err)
{
    const struct checkpoint_request *request = walk->draft->request;
    AUTO_CALL struct sandbox *box = open_call(walk->draft->session, err);
    if (!box)
        return false;
    struct archive_call call = {
        .box = box, .cancel_fd = request->cancel_fd, .deadline_ms = request->deadline_ms};
    send_message(&call,
                 (struct archive_message){.op = ARCHIVE_PACK,
                                          .number = checkpoint_max_bytes(request->config)},
                 (struct span){0});
    /* Otherwise every chunk must come, to be searched. Still only the new ones are stored. */
    if (!session_has_secrets(walk->draft->session))
        send_known_keys(&call, buf_span(&walk->draft->session->history.known));
    for (int i = 0; i < PAGES_AHEAD; i++)
        send_op(&call, ARCHIVE_NEXT);
    while (call.message.op != ARCHIVE_DONE) {
        if (!receive(&call, err))
            return err->code == ERR_TOO_LARGE && checkpoint_refuse_too_large(request->config, err);
        if (!take_message(walk, &call, err))
            return false;
    }
    return true;
}

bool archive_save(struct checkpoint_draft *draft, struct not_kept *not_kept, struct error *err)
{
    struct draft_mark start = draft_mark(draft);
    size_t names_before = not_kept->members.len;
    size_t left_out_before = not_kept->left_out;
    for (int count = 1;; count++) {
        struct walk walk = {.draft = draft,
                            .not_kept = not_kept,
                            .is_last = count == MOST_WALKS,
                            .chunk.max = MAX_CHUNK_BYTES};
        bool ok = walk_once(&walk, err);
        buf_free(&walk.chunk);
        if (!ok || !walk.is_unsettled || walk.is_last)
            return ok;
        draft_rewind(draft, start);
        buf_truncate(&not_kept->members, names_before);
        not_kept->left_out = left_out_before;
    }
}

static bool send_chunks(const struct archive_call *call, const struct archive_source *source,
                        struct error *err)
{
    while (!fd_wait_readable(call->cancel_fd, 0)) {
        struct span chunk = {0};
        if (!source->read(source->context, &chunk, err))
            return false;
        if (chunk.len == 0)
            return true;
        while (chunk.len)
            send_message(call, (struct archive_message){.op = ARCHIVE_BYTES},
                         span_take(&chunk, MIN(chunk.len, FRAME_CHUNK)));
        send_message(call, (struct archive_message){.op = ARCHIVE_CHUNK}, (struct span){0});
    }
    return error_set(err, ERR_CONFLICT, "it was cancelled");
}

bool archive_load(struct session *session, const struct archive_source *source,
                  struct not_kept *not_kept, struct error *err)
{
    AUTO_CALL struct sandbox *box = open_call(session, err);
    if (!box)
        return false;
    struct archive_call call = {.box = box, .cancel_fd = source->cancel_fd};
    send_op(&call, ARCHIVE_UNPACK);
    if (!send_chunks(&call, source, err))
        return false;
    send_op(&call, ARCHIVE_DONE);
    call.deadline_ms = clock_ms() + LOAD_TIMEOUT_MS;
    while (call.message.op != ARCHIVE_DONE) {
        if (!receive(&call, err))
            return false;
        if (call.message.op == ARCHIVE_LEFT_OUT)
            not_kept_add(not_kept, session->secret_values, call.bytes);
    }
    return true;
}
