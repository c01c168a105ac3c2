#include "sandbox/sandbox.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "docker/attach.h"
#include "sandbox/container_create.h"
#include "sandbox/live_names.h"

enum { READY_TIMEOUT_MS = 130000, SEND_TIMEOUT_MS = 60000, KEPT_BUFFER_BYTES = 16384 };

struct sandbox {
    const struct sandbox_host *host;
    char name[CONTAINER_NAME_SIZE];
    struct attachment *attachment;
    struct multiplexer *multiplexer; /* Has the attachment, once the sandbox is shared. */
    int call_fd;                     /* In its place, unless it is -1. */
    struct buf in, out;
    size_t consumed; /* How much of `in` has been handed out. */
    bool resetting, send_failed, name_is_taken;
    struct container_size size;
    struct ready_report ready;
    struct error failure;
    struct tunnel tunnel;
};

bool sandbox_has_failed(const struct sandbox *box)
{
    return box->failure.code != ERR_NONE;
}

void sandbox_mark_failed(struct sandbox *box, const struct error *why)
{
    if (!sandbox_has_failed(box))
        box->failure = *why;
}

static bool send_bytes(const struct sandbox *box, struct span bytes)
{
    int64_t deadline_ms = clock_ms() + SEND_TIMEOUT_MS;
    if (box->call_fd >= 0)
        return call_send(box->call_fd, bytes, deadline_ms);
    /* If init has failed, its last frame says why, and that is the better error. */
    return attachment_send(box->attachment, bytes, deadline_ms, &(struct error){0});
}

static enum attach_status receive_bytes(struct sandbox *box)
{
    if (box->call_fd >= 0)
        return call_receive(box->call_fd, &box->in, &box->failure);
    return attachment_receive(box->attachment, &box->in, &box->failure);
}

void sandbox_flush(struct sandbox *box)
{
    if (!box->send_failed && !send_bytes(box, buf_span(&box->out)))
        box->send_failed = true;
    buf_truncate(&box->out, 0);
}

void sandbox_send(struct sandbox *box, enum frame_type type, struct span head, struct span rest)
{
    frame_add(&box->out, type, head, rest);
    if (box->out.len >= FRAME_CHUNK)
        sandbox_flush(box);
}

static void take_init_error(struct sandbox *box, struct frame *frame)
{
    uint32_t code = ERR_SYSTEM;
    if (!frame_take_struct(frame, &code, sizeof code) ||
        (code != ERR_NOT_FOUND && code != ERR_NO_MEMORY && code != ERR_CONFLICT))
        code = ERR_SYSTEM;
    error_format(&box->failure, code, "%.*s", (int)frame->payload.len, frame->payload.data);
}

static bool take_frame(struct sandbox *box, struct frame *frame)
{
    struct span rest = {buf_text(&box->in) + box->consumed, box->in.len - box->consumed};
    enum frame_scan scan = frame_take(&rest, frame);
    box->consumed = box->in.len - rest.len;
    if (scan == FRAME_MALFORMED)
        error_format(&box->failure, ERR_SYSTEM, "the container sent a malformed frame");
    else if (scan == FRAME_WHOLE && frame->type == FRAME_FAILED)
        take_init_error(box, frame);
    return scan == FRAME_WHOLE && !sandbox_has_failed(box);
}

/* Returns how many of the others have events, or -1 if the time has passed. */
static int poll_with_others(const struct sandbox *box, struct pollfd *others, size_t count,
                            int timeout_ms)
{
    struct pollfd watched[1 + SANDBOX_MAX_OTHER_FDS] = {{.fd = sandbox_fd(box), .events = POLLIN}};
    for (size_t i = 0; i < count; i++)
        watched[1 + i] = others[i];
    if (poll(watched, 1 + count, timeout_ms) == 0)
        return -1;
    int ready = 0;
    for (size_t i = 0; i < count; i++) {
        others[i].revents = watched[1 + i].revents;
        if (others[i].revents)
            ready++;
    }
    return ready;
}

enum receive_outcome sandbox_receive(struct sandbox *box, struct frame *frame, int64_t deadline_ms,
                                     struct pollfd *others, size_t count, struct error *err)
{
    while (!sandbox_has_failed(box)) {
        if (take_frame(box, frame))
            return RECEIVE_FRAME;
        buf_drop_front(&box->in, box->consumed);
        box->consumed = 0;
        if (sandbox_has_failed(box))
            break;
        enum attach_status status = receive_bytes(box);
        /* A stream that never pauses must not hide an interruption. */
        if (status == ATTACH_ENDED || (status == ATTACH_READ && box->in.len <= FRAME_CHUNK / 4))
            continue;
        int ready = poll_with_others(box, others, count,
                                     status == ATTACH_READ ? 0 : clock_left_ms(deadline_ms));
        if (ready > 0)
            return RECEIVE_INTERRUPTED;
        if (ready < 0 && status == ATTACH_WOULD_BLOCK)
            return RECEIVE_TIMED_OUT;
    }
    *err = box->failure;
    return RECEIVE_FAILED;
}

/* Between runs init sends only READY, so reading also shows a container that has died. */
static void receive_ready(struct sandbox *box, int64_t deadline_ms)
{
    struct frame frame;
    struct error ignored = {0};
    if (sandbox_receive(box, &frame, box->resetting ? deadline_ms : 0, NULL, 0, &ignored) !=
        RECEIVE_FRAME)
        return;
    if (frame.type != FRAME_READY || !box->resetting ||
        !frame_take_struct(&frame, &box->ready, sizeof box->ready))
        error_format(&box->failure, ERR_SYSTEM, "the container sent an unexpected frame");
    box->resetting = false;
}

bool sandbox_is_resetting_at(struct sandbox *box, int64_t deadline_ms)
{
    receive_ready(box, deadline_ms);
    return box->resetting && !sandbox_has_failed(box);
}

bool sandbox_is_resetting(struct sandbox *box)
{
    return sandbox_is_resetting_at(box, 0);
}

bool sandbox_await_ready(struct sandbox *box, struct error *err)
{
    receive_ready(box, clock_ms() + READY_TIMEOUT_MS);
    if (!sandbox_has_failed(box) && (box->resetting || box->send_failed))
        error_format(&box->failure, ERR_SYSTEM, "the container did not become ready");
    if (sandbox_has_failed(box))
        *err = box->failure;
    return !sandbox_has_failed(box);
}

void sandbox_expect_reset(struct sandbox *box)
{
    box->resetting = true;
    tunnel_close_all(&box->tunnel);
    sandbox_trim_buffers(box);
}

void sandbox_trim_buffers(struct sandbox *box)
{
    /* So that idle sandboxes do not each hold the memory of their largest job. */
    if (box->out.allocated > KEPT_BUFFER_BYTES)
        buf_free(&box->out);
    if (box->in.allocated > KEPT_BUFFER_BYTES) {
        struct buf rest = {.max = box->in.max};
        buf_add(&rest, box->in.data + box->consumed, box->in.len - box->consumed);
        buf_free(&box->in);
        box->in = rest;
        box->consumed = 0;
    }
}

uint32_t sandbox_host_cpus(const struct sandbox *box)
{
    return (uint32_t)box->ready.host_cpus;
}

uint32_t sandbox_limit_mb(const struct sandbox *box)
{
    return box->size.memory_mb;
}

uint32_t sandbox_held_mb(const struct sandbox *box)
{
    if (box->resetting || box->ready.held_bytes == 0)
        return box->size.memory_mb;
    return (uint32_t)MIN(box->ready.held_bytes / MIB + 1, box->size.memory_mb);
}

int sandbox_fd(const struct sandbox *box)
{
    return box->call_fd >= 0 ? box->call_fd : attachment_fd(box->attachment);
}

struct tunnel *sandbox_tunnel(struct sandbox *box)
{
    return &box->tunnel;
}

static void send_for_tunnel(void *box, enum frame_type type, struct span head, struct span rest)
{
    sandbox_send(box, type, head, rest);
    sandbox_flush(box);
}

bool sandbox_resize(struct sandbox *box, const struct sandbox_spec *spec, uint32_t memory_mb,
                    uint32_t pids, struct error *err)
{
    struct container_size size = container_size_for(spec, memory_mb, pids);
    if (size.memory_mb == box->size.memory_mb && size.pids == box->size.pids &&
        size.cpus == box->size.cpus)
        return true;
    bool shrinks = size.memory_mb < box->size.memory_mb;
    box->size = size;
    if (docker_resize(box->host->docker, box->name, size, err))
        return true;
    /* The kernel refuses a limit below what the container holds. */
    if (shrinks && err->code != ERR_UNAVAILABLE && err->code != ERR_NOT_FOUND)
        err->code = ERR_NO_MEMORY;
    sandbox_mark_failed(box, err);
    return false;
}

static void send_setup(struct sandbox *box, enum frame_type type, const struct sandbox_spec *spec)
{
    struct setup_request request = {
        .mode = spec->launcher ? spec->launcher->mode : LAUNCH_NONE,
        .proxied = spec->proxied,
        .session = spec->session,
        .stack_bytes = spec->memory_mb * MIB,
        .cpus = spec->cpus,
    };
    AUTO_BUF struct buf fields = {.max = 64 * KIB};
    container_add_setup(&fields, spec);
    sandbox_send(box, type, SPAN_OF_STRUCT(request), buf_span(&fields));
    sandbox_flush(box);
    box->resetting = true;
}

bool sandbox_fit(struct sandbox *box, const struct sandbox_spec *spec, struct error *err)
{
    if (!sandbox_resize(box, spec, spec->memory_mb, spec->pids, err))
        return false;
    send_setup(box, FRAME_RESIZE, spec);
    return sandbox_await_ready(box, err);
}

static bool start_container(struct sandbox *box, const struct sandbox_spec *spec, struct error *err)
{
    struct docker *docker = box->host->docker;
    if (!container_create(box->host, box->name, spec, err)) {
        box->name_is_taken = err->code == ERR_CONFLICT;
        return false;
    }
    box->attachment = docker_attach(docker, box->name, err);
    return box->attachment && docker_start(docker, box->name, err);
}

static void remove_container(struct sandbox *box)
{
    multiplexer_free(box->multiplexer);
    attachment_close(box->attachment);
    box->attachment = NULL;
    struct error err = {0};
    if (!box->name_is_taken && !docker_remove(box->host->docker, box->name, &err) &&
        err.code != ERR_UNAVAILABLE)
        log_warn("cannot remove the container %s: %s", box->name, err.message);
}

/* If the guest's volume was removed, the engine finds no hosts file, or no init in a new one. So a
 * start that fails is tried once more, with the volumes checked. */
static bool start_container_or_retry(struct sandbox *box, const struct sandbox_spec *spec,
                                     struct error *err)
{
    if (start_container(box, spec, err))
        return true;
    if (err->code == ERR_UNAVAILABLE || box->name_is_taken)
        return false;
    remove_container(box);
    guest_volumes_recheck(box->host->volumes);
    if (start_container(box, spec, err))
        return true;
    if (err->code != ERR_UNAVAILABLE && !box->name_is_taken)
        err->code = ERR_SYSTEM;
    return false;
}

static struct sandbox *create(const struct sandbox_host *host, const char *name, int call_fd)
{
    struct sandbox *box = must_alloc(sizeof *box);
    *box = (struct sandbox){
        .host = host,
        .call_fd = call_fd,
        .in.max = 2 * FRAME_MAX_PAYLOAD,
        .out.max = 2 * FRAME_MAX_PAYLOAD,
        .tunnel = {.send = send_for_tunnel, .context = box},
    };
    text_format(box->name, sizeof box->name, "%s", name);
    return box;
}

static void release(struct sandbox *box)
{
    fd_release(&box->call_fd);
    buf_free(&box->in);
    buf_free(&box->out);
    free(box);
}

struct sandbox *sandbox_start(const struct sandbox_host *host, const char *name,
                              const struct sandbox_spec *spec, struct error *err)
{
    struct sandbox *box = create(host, name, -1);
    box->size = container_size_for(spec, spec->memory_mb, spec->pids);
    live_names_add(box->name);
    if (start_container_or_retry(box, spec, err)) {
        send_setup(box, FRAME_SETUP, spec);
        if (sandbox_await_ready(box, err))
            return box;
        if (err->code == ERR_CONFLICT)
            guest_volumes_recheck(host->volumes);
    }
    sandbox_destroy(box);
    return NULL;
}

void sandbox_destroy(struct sandbox *box)
{
    if (!box)
        return;
    if (sandbox_has_failed(box))
        log_debug("the container %s is of no more use: %s", box->name, box->failure.message);
    tunnel_close_all(&box->tunnel);
    remove_container(box);
    live_names_remove(box->name);
    release(box);
}

bool sandbox_share(struct sandbox *box, struct egress_proxy *proxy, struct error *err)
{
    box->multiplexer = multiplexer_start(box->attachment, proxy);
    box->call_fd = multiplexer_open_call(box->multiplexer);
    return box->call_fd >= 0 || error_set(err, ERR_SYSTEM, "cannot make a socket: %m");
}

void sandbox_set_proxy(struct sandbox *box, struct egress_proxy *proxy)
{
    multiplexer_set_proxy(box->multiplexer, proxy);
}

void sandbox_on_install(const struct sandbox *box, struct install_handler handler)
{
    multiplexer_on_install(box->multiplexer, handler);
}

struct sandbox *sandbox_open_call(const struct sandbox *box)
{
    int fd = multiplexer_open_call(box->multiplexer);
    return fd >= 0 ? create(box->host, box->name, fd) : NULL;
}

void sandbox_close_call(struct sandbox **call)
{
    if (*call)
        release(*call);
    *call = NULL;
}

void sandbox_fail_all(const struct sandbox *box, const struct error *why)
{
    multiplexer_fail(box->multiplexer, why);
}

bool sandbox_has_ended(const struct sandbox *box)
{
    return multiplexer_has_failed(box->multiplexer);
}
