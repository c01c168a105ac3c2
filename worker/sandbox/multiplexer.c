/* The thread never blocks on a write. init does, so it must always be read. */
#include "sandbox/multiplexer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/thread.h"
#include "sandbox/proxy_tunnel.h"

enum { KEPT_BUFFER_BYTES = 16384 };

struct call {
    int fd; /* -1 if the place is free. */
    uint32_t id;
    struct buf from_caller, to_caller;
};

struct multiplexer {
    struct attachment *attachment;
    struct egress_proxy *proxy;
    pthread_t thread;
    int wakeup;
    pthread_mutex_t mutex; /* The thread holds it except while it polls. */
    bool stopping;
    struct buf failure; /* The FRAME_FAILED that every call gets, or empty. */

    struct call calls[MAX_CALLS];
    uint32_t next_id, receiving_id, sending_id;
    struct buf from_init, to_init;
    /* TLS must be offered the same bytes again, so nothing is added to these. */
    struct buf sending;
    size_t sent;
    struct tunnel tunnel;
    struct install_handler installs;
};

static void free_if_large_and_empty(struct buf *buf)
{
    if (buf->len == 0 && buf->allocated > KEPT_BUFFER_BYTES)
        buf_free(buf);
}

static void fail_with(struct multiplexer *multiplexer, struct span head, struct span rest)
{
    if (multiplexer->failure.len)
        return;
    frame_add(&multiplexer->failure, FRAME_FAILED, head, rest);
    for (size_t i = 0; i < MAX_CALLS; i++)
        if (multiplexer->calls[i].fd >= 0)
            buf_add_span(&multiplexer->calls[i].to_caller, buf_span(&multiplexer->failure));
}

static void fail(struct multiplexer *multiplexer, const char *why)
{
    uint32_t code = ERR_SYSTEM;
    fail_with(multiplexer, SPAN_OF_STRUCT(code), span_of(why));
}

static void queue_frame(void *context, enum frame_type type, struct span head, struct span rest)
{
    struct multiplexer *multiplexer = context;
    if (!multiplexer->failure.len)
        frame_add(&multiplexer->to_init, type, head, rest);
    if (multiplexer->to_init.overflowed)
        fail(multiplexer, "the container stopped reading");
}

static void queue_for_call(struct multiplexer *multiplexer, uint32_t id, struct frame frame)
{
    if (id != multiplexer->sending_id)
        queue_frame(multiplexer, FRAME_SELECT_CALL, SPAN_OF_STRUCT(id), (struct span){0});
    multiplexer->sending_id = id;
    queue_frame(multiplexer, frame.type, frame.payload, (struct span){0});
}

static void release_call(struct call *call)
{
    fd_release(&call->fd);
    buf_free(&call->from_caller);
    buf_free(&call->to_caller);
}

static void read_from_caller(struct multiplexer *multiplexer, struct call *call)
{
    if (call_receive(call->fd, &call->from_caller, &(struct error){0}) == ATTACH_ENDED) {
        queue_for_call(multiplexer, call->id, (struct frame){.type = FRAME_END_CALL});
        release_call(call);
        return;
    }
    struct span rest = buf_span(&call->from_caller);
    for (struct frame frame; frame_take(&rest, &frame) == FRAME_WHOLE;)
        queue_for_call(multiplexer, call->id, frame);
    buf_drop_front(&call->from_caller, call->from_caller.len - rest.len);
    free_if_large_and_empty(&call->from_caller);
}

static void write_to_caller(struct call *call)
{
    struct buf *bytes = &call->to_caller;
    ssize_t sent = send(call->fd, bytes->data, bytes->len, MSG_NOSIGNAL);
    if (sent >= 0 || errno != EAGAIN)
        buf_drop_front(bytes, sent < 0 ? bytes->len : (size_t)sent);
    free_if_large_and_empty(bytes);
}

static void take_from_init(struct multiplexer *multiplexer, struct frame *frame)
{
    if (frame->type == FRAME_FAILED) {
        fail_with(multiplexer, frame->payload, (struct span){0});
    } else if (frame->type == FRAME_SELECT_CALL) {
        if (!frame_take_struct(frame, &multiplexer->receiving_id, sizeof(uint32_t)))
            fail(multiplexer, "the container sent a malformed frame");
    } else if (frame->type == FRAME_INSTALL) {
        if (multiplexer->installs.take)
            multiplexer->installs.take(multiplexer->installs.context, frame->payload);
    } else if (frame_is_for_tunnel(frame)) {
        proxy_tunnel_take(&multiplexer->tunnel, multiplexer->proxy, frame);
    } else {
        for (struct call *call = multiplexer->calls; call < multiplexer->calls + MAX_CALLS; call++)
            if (call->fd >= 0 && call->id == multiplexer->receiving_id)
                frame_add(&call->to_caller, frame->type, frame->payload, (struct span){0});
    }
}

/* Returns whether more may be there that a poll would not show. */
static bool read_from_init(struct multiplexer *multiplexer)
{
    struct error err = {0};
    struct buf *bytes = &multiplexer->from_init;
    enum attach_status status = attachment_receive(multiplexer->attachment, bytes, &err);
    struct span rest = buf_span(bytes);
    struct frame frame;
    enum frame_scan scan = frame_take(&rest, &frame);
    for (; scan == FRAME_WHOLE && !multiplexer->failure.len; scan = frame_take(&rest, &frame))
        take_from_init(multiplexer, &frame);
    buf_drop_front(bytes, bytes->len - rest.len);
    if (scan == FRAME_MALFORMED)
        fail(multiplexer, "the container sent a malformed frame");
    else if (status == ATTACH_ENDED)
        fail(multiplexer, err.message);
    else if (status == ATTACH_WOULD_BLOCK)
        free_if_large_and_empty(bytes);
    return status == ATTACH_READ;
}

/* If the stream has broken, what is left to read says why. */
static void write_to_init(struct multiplexer *multiplexer)
{
    struct buf *sending = &multiplexer->sending;
    while (sending->len || multiplexer->to_init.len) {
        if (sending->len == 0) {
            struct buf empty = *sending;
            *sending = multiplexer->to_init;
            multiplexer->to_init = empty;
        }
        struct span rest = {sending->data + multiplexer->sent, sending->len - multiplexer->sent};
        ssize_t sent = attachment_send_some(multiplexer->attachment, rest);
        if (sent == 0)
            return;
        multiplexer->sent += sent < 0 ? rest.len : (size_t)sent;
        if (multiplexer->sent < sending->len)
            continue;
        multiplexer->sent = 0;
        buf_truncate(sending, 0);
        free_if_large_and_empty(sending);
    }
}

static bool callers_have_room(const struct multiplexer *multiplexer)
{
    for (size_t i = 0; i < MAX_CALLS; i++)
        if (multiplexer->calls[i].to_caller.len > CALL_BUFFER_BYTES)
            return false;
    return true;
}

static struct pollfd watch(int fd, bool reads, bool writes)
{
    short events = (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0));
    return (struct pollfd){.fd = events ? fd : -1, .events = events};
}

static bool init_has_room(const struct multiplexer *multiplexer)
{
    return multiplexer->failure.len || multiplexer->to_init.len < FRAME_CHUNK;
}

enum { WAKEUP, INIT, CALLS, TUNNEL = CALLS + MAX_CALLS, WATCHED = TUNNEL + TUNNEL_CHANNELS };

/* Moves what it can to and from init. Returns whether there is no need to wait. */
static bool serve_init(struct multiplexer *multiplexer, struct pollfd watched[WATCHED])
{
    bool reads = !multiplexer->failure.len && callers_have_room(multiplexer);
    bool has_more = reads && read_from_init(multiplexer);
    if (multiplexer->proxy)
        tunnel_prepare_poll(&multiplexer->tunnel, watched + TUNNEL);
    write_to_init(multiplexer);
    for (struct call *call = multiplexer->calls; call < multiplexer->calls + MAX_CALLS; call++)
        if (call->to_caller.len)
            write_to_caller(call);
    bool reads_next = !multiplexer->failure.len && callers_have_room(multiplexer);
    watched[INIT] =
        watch(attachment_fd(multiplexer->attachment), reads_next, multiplexer->sending.len);
    return reads_next && (has_more || !reads);
}

static void serve_once(struct multiplexer *multiplexer)
{
    struct pollfd watched[WATCHED] = {[WAKEUP] = watch(multiplexer->wakeup, true, false)};
    bool has_more = serve_init(multiplexer, watched);
    for (size_t i = 0; i < MAX_CALLS; i++) {
        const struct call *call = &multiplexer->calls[i];
        watched[CALLS + i] = watch(call->fd, init_has_room(multiplexer), call->to_caller.len);
    }
    bool has_tunnel = multiplexer->proxy;
    pthread_mutex_unlock(&multiplexer->mutex);
    poll(watched, has_tunnel ? WATCHED : TUNNEL, has_more ? 0 : -1);
    pthread_mutex_lock(&multiplexer->mutex);
    if (watched[WAKEUP].revents)
        wakeup_clear(multiplexer->wakeup);
    /* The bound is for the round, so that an upload does not keep the other calls out. */
    for (size_t i = 0; i < MAX_CALLS; i++)
        if (watched[CALLS + i].revents & ~POLLOUT)
            read_from_caller(multiplexer, &multiplexer->calls[i]);
    if (has_tunnel)
        tunnel_serve(&multiplexer->tunnel, watched + TUNNEL);
}

static void *multiplexer_thread(void *argument)
{
    struct multiplexer *multiplexer = argument;
    HOLD(&multiplexer->mutex);
    while (!multiplexer->stopping)
        serve_once(multiplexer);
    return NULL;
}

struct multiplexer *multiplexer_start(struct attachment *attachment, struct egress_proxy *proxy)
{
    size_t queue_bytes = (MAX_CALLS + 1) * (FRAME_MAX_PAYLOAD + ATTACH_READ_BYTES);
    struct multiplexer *multiplexer = must_alloc(sizeof *multiplexer);
    *multiplexer = (struct multiplexer){
        .attachment = attachment,
        .proxy = proxy,
        .wakeup = wakeup_create(),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .failure.max = 2 * FRAME_MAX_PAYLOAD,
        .next_id = MAIN_CALL,
        .from_init.max = 2 * FRAME_MAX_PAYLOAD,
        .to_init.max = queue_bytes,
        .sending.max = queue_bytes,
        .tunnel = {.send = queue_frame, .context = multiplexer},
    };
    for (size_t i = 0; i < MAX_CALLS; i++)
        multiplexer->calls[i].fd = -1;
    multiplexer->thread = thread_start("calls", multiplexer_thread, multiplexer);
    return multiplexer;
}

void multiplexer_set_proxy(struct multiplexer *multiplexer, struct egress_proxy *proxy)
{
    HOLD(&multiplexer->mutex);
    multiplexer->proxy = proxy;
}

void multiplexer_on_install(struct multiplexer *multiplexer, struct install_handler handler)
{
    HOLD(&multiplexer->mutex);
    multiplexer->installs = handler;
}

static void ask_to_stop(struct multiplexer *multiplexer)
{
    HOLD(&multiplexer->mutex);
    multiplexer->stopping = true;
    wakeup_signal(multiplexer->wakeup);
}

void multiplexer_free(struct multiplexer *multiplexer)
{
    if (!multiplexer)
        return;
    ask_to_stop(multiplexer);
    pthread_join(multiplexer->thread, NULL);
    for (size_t i = 0; i < MAX_CALLS; i++)
        release_call(&multiplexer->calls[i]);
    tunnel_close_all(&multiplexer->tunnel);
    fd_release(&multiplexer->wakeup);
    buf_free(&multiplexer->failure);
    buf_free(&multiplexer->from_init);
    buf_free(&multiplexer->to_init);
    buf_free(&multiplexer->sending);
    free(multiplexer);
}

int multiplexer_open_call(struct multiplexer *multiplexer)
{
    HOLD(&multiplexer->mutex);
    struct call *call = multiplexer->calls;
    while (call < multiplexer->calls + MAX_CALLS && call->fd >= 0)
        call++;
    int ends[2];
    if (call == multiplexer->calls + MAX_CALLS ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    *call = (struct call){
        .fd = ends[0],
        .id = multiplexer->next_id,
        .from_caller.max = 2 * FRAME_MAX_PAYLOAD,
        .to_caller.max = CALL_BUFFER_BYTES + 3 * FRAME_MAX_PAYLOAD,
    };
    multiplexer->next_id = multiplexer->next_id % UINT32_MAX + 1;
    buf_add_span(&call->to_caller, buf_span(&multiplexer->failure));
    wakeup_signal(multiplexer->wakeup);
    return ends[1];
}

void multiplexer_fail(struct multiplexer *multiplexer, const struct error *why)
{
    HOLD(&multiplexer->mutex);
    fail(multiplexer, why->message);
    wakeup_signal(multiplexer->wakeup);
}

bool multiplexer_has_failed(struct multiplexer *multiplexer)
{
    HOLD(&multiplexer->mutex);
    return multiplexer->failure.len > 0;
}

bool call_send(int fd, struct span bytes, int64_t deadline_ms)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t sent = send(fd, bytes.data + done, bytes.len - done, MSG_NOSIGNAL);
        struct pollfd watched = {.fd = fd, .events = POLLOUT};
        if (sent < 0 && (errno != EAGAIN || poll(&watched, 1, clock_left_ms(deadline_ms)) == 0))
            return false;
        done += (size_t)MAX(sent, 0);
    }
    return true;
}

enum attach_status call_receive(int fd, struct buf *out, struct error *err)
{
    char bytes[ATTACH_READ_BYTES];
    ssize_t got = recv(fd, bytes, sizeof bytes, 0);
    if (got < 0 && errno == EAGAIN)
        return ATTACH_WOULD_BLOCK;
    if (got > 0 && buf_add(out, bytes, (size_t)got))
        return ATTACH_READ;
    error_format(err, ERR_SYSTEM, "the container has gone");
    return ATTACH_ENDED;
}
