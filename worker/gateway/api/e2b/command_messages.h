/* Translates between the messages of E2B's process service and the steps of docs/processes.md. All
 * JSON that these take has been checked. What a step's own checks would refuse is passed on. */
#pragma once

#include "common/buf.h"
#include "common/error.h"
#include "job/result_view.h"

/* Each adds members to an open step. */

/* For a StartRequest. The process gets `name`, unless the message has a tag. */
MUST_CHECK bool command_put_start(struct buf *step, struct span message, const char *name,
                                  struct error *err);
/* For a message that has a ProcessSelector. */
MUST_CHECK bool command_put_selector(struct buf *step, struct span message, struct error *err);
/* For a message that has a PTY. */
void command_put_size(struct buf *step, struct span message);
MUST_CHECK bool command_put_signal(struct buf *step, struct span message, struct error *err);

/* Adds the bytes of a message that has a ProcessInput. */
MUST_CHECK bool command_add_input(struct buf *bytes, struct span message, struct error *err);

/* Makes a name for a process that has no tag. */
const char *command_choose_name(struct arena *arena);

/* Each makes `out` one message, for the result of a step. */

void command_write_start_event(struct buf *out, const struct result_view *result);
/* False if the result has nothing of that stream. */
bool command_write_data_event(struct buf *out, const struct result_view *result, int stream);
void command_write_end_event(struct buf *out, const struct result_view *result);
void command_write_list(struct buf *out, const struct result_view *result);

/* For a result, or an entry of `processes`: whether E2B would take the process to have ended. */
bool command_has_finished(struct span process);
