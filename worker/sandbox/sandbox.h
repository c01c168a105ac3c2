/* One container with init inside, and the frames to and from it. One thread at a time. */
#pragma once

#include "guest/frame.h"
#include "sandbox/spec.h"
#include "sandbox/volumes.h"

/* What every sandbox of a worker shares. */
struct engine {
    struct docker *docker;
    struct volumes *volumes;
    struct owner owner;
};

struct sandbox;

/* Returns once it is ready for a job. ERR_NOT_FOUND if the image lacks the interpreter, and
 * ERR_NO_MEMORY if the limit is too small for it. Borrows `engine` and `name`. */
MUST_CHECK struct sandbox *sandbox_start(const struct engine *engine, const char *name,
                                         const struct sandbox_spec *spec, struct error *err);
/* Removes the container. If the engine is away, a later sweep does. Accepts NULL. */
void sandbox_destroy(struct sandbox *box);

/* Waits for the reset after the last run. A failure means that the sandbox is of no more use. */
MUST_CHECK bool sandbox_await_ready(struct sandbox *box, struct error *err);
/* Never blocks. A sandbox that has failed is not "resetting". */
bool sandbox_is_resetting(struct sandbox *box);
bool sandbox_has_failed(const struct sandbox *box);
/* Marks it as of no more use, and returns false. */
bool sandbox_give_up(struct sandbox *box, const struct error *why);
/* Notes that a reset follows the run that has just ended. */
void sandbox_expect_reset(struct sandbox *box);

/* Frames gather until there are many, or until a flush. Failures show at the next receive. */
void sandbox_send(struct sandbox *box, enum frame_type type, struct span head, struct span rest);
void sandbox_flush(struct sandbox *box);

enum reception { GOT_FRAME, INTERRUPTED, PAST_DEADLINE, SANDBOX_FAILED };
/* The frame is valid until the next call. `interrupt` is a descriptor to watch too, or -1.
 * Fills `err` on SANDBOX_FAILED. */
enum reception sandbox_receive(struct sandbox *box, struct frame *frame, int64_t deadline_ms,
                               int interrupt, struct error *err);
