/* A sandbox is one container with init inside. This starts and removes it, and carries the frames
 * to and from it. Use it from one thread at a time. */
#pragma once

#include "egress/egress_proxy.h"
#include "guest/tunnel.h"
#include "sandbox/guest_volumes.h"
#include "sandbox/multiplexer.h"
#include "sandbox/spec.h"

/* What every sandbox of a worker shares. */
struct sandbox_host {
    struct docker *docker;
    struct guest_volumes *volumes;
    struct owner owner;
    const struct config *config;
};

struct sandbox;

/* Returns once it is ready for a job. ERR_NOT_FOUND if the image lacks the interpreter, and
 * ERR_NO_MEMORY if the limit is too small for it. ERR_CONFLICT if the name is taken, or the
 * spec's packages have been removed. Borrows `host`. */
MUST_CHECK struct sandbox *sandbox_start(const struct sandbox_host *host, const char *name,
                                         const struct sandbox_spec *spec, struct error *err);
/* Removes the container. If the engine is away, a later sweep does. Accepts NULL. */
void sandbox_destroy(struct sandbox *box);

/* For a session's sandbox that is ready: from now on it takes side calls, and its tunnel is served
 * all the time. Borrows `proxy`, which may be NULL. */
MUST_CHECK bool sandbox_share(struct sandbox *box, struct egress_proxy *proxy, struct error *err);
/* For one that was shared without a proxy. */
void sandbox_set_proxy(struct sandbox *box, struct egress_proxy *proxy);
/* For one that is shared: see multiplexer_on_install. */
void sandbox_on_install(const struct sandbox *box, struct install_handler handler);
/* These three are for one that is shared, and are safe from any thread. A side call is used like a
 * sandbox, for sending and receiving, and must be closed before `box` is destroyed. NULL if there
 * are too many. */
struct sandbox *sandbox_open_call(const struct sandbox *box);
/* Makes it fail, and every side call. */
void sandbox_fail_all(const struct sandbox *box, const struct error *why);
bool sandbox_has_ended(const struct sandbox *box);
/* Accepts a pointer to NULL. */
void sandbox_close_call(struct sandbox **call);
#define AUTO_CALL __attribute__((cleanup(sandbox_close_call)))

/* Waits for the reset after the last run. A failure means that the sandbox is of no more use. */
MUST_CHECK bool sandbox_await_ready(struct sandbox *box, struct error *err);
/* Never blocks. A sandbox that has failed is not "resetting". */
bool sandbox_is_resetting(struct sandbox *box);
/* The same, but it waits for the reset until the deadline. */
bool sandbox_is_resetting_at(struct sandbox *box, int64_t deadline_ms);
bool sandbox_has_failed(const struct sandbox *box);
/* Marks it as of no more use. The first reason is kept. */
void sandbox_mark_failed(struct sandbox *box, const struct error *why);
/* Notes that a reset follows the run that has just ended. */
void sandbox_expect_reset(struct sandbox *box);
/* Frees the buffers that a large run has left. */
void sandbox_trim_buffers(struct sandbox *box);

/* Sets its limits, unless it has them already. Its spec may then no longer describe them. */
MUST_CHECK bool sandbox_resize(struct sandbox *box, const struct sandbox_spec *spec,
                               uint32_t memory_mb, uint32_t pids, struct error *err);
/* Gives a sandbox that is ready the limits of another spec of its kind, and all that follows from
 * them, as if it had started with that spec. */
MUST_CHECK bool sandbox_fit(struct sandbox *box, const struct sandbox_spec *spec,
                            struct error *err);
/* The container's limit on memory, the runtime's own included. */
uint32_t sandbox_limit_mb(const struct sandbox *box);
/* What it holds between jobs. Where that is not known, as during a reset, its limit. */
uint32_t sandbox_held_mb(const struct sandbox *box);
/* How many CPUs the engine lets it see. */
uint32_t sandbox_host_cpus(const struct sandbox *box);
/* The worker's end of the connections that its programs make through the egress proxy. */
struct tunnel *sandbox_tunnel(struct sandbox *box);

/* Becomes readable when more comes, once sandbox_receive has found nothing. */
int sandbox_fd(const struct sandbox *box);

/* Frames gather until there are many, or until a flush. Failures show at the next receive. */
void sandbox_send(struct sandbox *box, enum frame_type type, struct span head, struct span rest);
void sandbox_flush(struct sandbox *box);

enum receive_outcome { RECEIVE_FRAME, RECEIVE_INTERRUPTED, RECEIVE_TIMED_OUT, RECEIVE_FAILED };
enum { SANDBOX_MAX_OTHER_FDS = 2 + TUNNEL_CHANNELS };

/* The frame is valid until the next call. RECEIVE_INTERRUPTED means that one of the other
 * descriptors has events. Fills `err` on RECEIVE_FAILED. */
enum receive_outcome sandbox_receive(struct sandbox *box, struct frame *frame, int64_t deadline_ms,
                                     struct pollfd *others, size_t count, struct error *err);
