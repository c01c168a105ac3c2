/* Lets several threads call one container's init at once. A thread of its own has the attach
 * stream, gives each call a socket that carries only that call's frames, and serves the tunnel
 * whether or not a call is under way. Safe from any thread. */
#pragma once

#include "docker/attach.h"
#include "egress/egress_proxy.h"
#include "guest/frame.h"

/* What a call may leave unread before it holds up the others. So a caller that may be slow to read
 * asks for no more than this at a time. */
#define CALL_BUFFER_BYTES (2 * MIB)

struct multiplexer;

/* Borrows both until multiplexer_free. `proxy` may be NULL. */
struct multiplexer *multiplexer_start(struct attachment *attachment, struct egress_proxy *proxy);
/* For one that was started without. */
void multiplexer_set_proxy(struct multiplexer *multiplexer, struct egress_proxy *proxy);

/* Gets each FRAME_INSTALL from init. It must neither block nor call the multiplexer. */
struct install_handler {
    void (*take)(void *context, struct span request);
    void *context;
};
/* Once it returns, the one before is not called again. */
void multiplexer_on_install(struct multiplexer *multiplexer, struct install_handler handler);

/* Accepts NULL. */
void multiplexer_free(struct multiplexer *multiplexer);

/* Returns a socket, whose closing ends the call, or -1 if MAX_CALLS are open. The first to be
 * opened is MAIN_CALL. Once the stream has ended, each gets FRAME_FAILED. */
int multiplexer_open_call(struct multiplexer *multiplexer);
/* Fails every call, as if the stream had ended. */
void multiplexer_fail(struct multiplexer *multiplexer, const struct error *why);
bool multiplexer_has_failed(struct multiplexer *multiplexer);

/* For such a socket, as attachment_send and attachment_receive are for the stream. */
MUST_CHECK bool call_send(int fd, struct span bytes, int64_t deadline_ms);
enum attach_status call_receive(int fd, struct buf *out, struct error *err);
