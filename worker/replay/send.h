/* Sends a slot's next job. Each returns why it could not, and otherwise leaves the slot busy. */
#pragma once

#include "replay/slot_state.h"

struct repeat_request {
    const struct record *source; /* Its job is sent. */
    int64_t original;            /* The run that it is to be compared with. */
    int64_t wait_ms;             /* For a process.read. */
};
struct replay_skip send_repeat(struct replay *replay, struct replay_slot *slot,
                               const struct repeat_request *request);

/* These two repeat no run. */
struct replay_skip send_pause(struct replay *replay, struct replay_slot *slot);
/* The session counts as closed even if it fails, and then ends by its idle timeout. */
void send_close(struct replay *replay, struct replay_slot *slot, struct replay_session *session);

/* The id of the job with that tag, or the name of a new session. */
struct replay_name replay_name(const struct replay *replay, uint64_t number);
/* The image that the user has chosen for the run, or NULL. */
const char *replay_image_for(const struct replay_options *options, const struct record *record);
