/* Opens a sandbox's session: its first, or the one in which it resumes. */
#pragma once

#include "gateway/api/e2b/call.h"

/* Opens the row's session with the call's `settings`, and has the sandbox run for its `timeout_s`.
 * `next` finds a status in the call's `failure` if that was not done. */
void e2b_open(struct e2b_call *call, e2b_next *next);

/* Has the sandbox run for at least the call's `timeout_s`. If it is paused, it resumes, with the
 * call's `settings`, which may be absent. Goes on with `next` only if it runs. */
void e2b_resume(struct e2b_call *call, e2b_next *next);
