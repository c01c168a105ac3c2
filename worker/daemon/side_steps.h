/* The inbox's decisions on side steps, which take no slot and so never wait for one. They change no
 * item, take no lock and read no clock. */
#pragma once

#include "daemon/occupancy.h"

/* How many run at once. */
uint32_t side_steps_max_running(const struct worker_config *config);
/* How many may wait at the worker, reads and others, while it goes on taking jobs. */
uint32_t side_steps_max_waiting(const struct worker_config *config);

/* Each of these is for a side step that is queued. */
bool side_step_may_start(const struct worker_config *config, const struct occupancy *occupancy,
                         const struct inbox_item *item);
/* For a read that may wait, as it first starts. If not, it is refused. */
bool side_step_has_room_to_wait(const struct worker_config *config,
                                const struct occupancy *occupancy, const struct inbox_item *item);
/* Whether it goes to an overflow queue, if it can. */
bool side_step_should_move(const struct worker_config *config, const struct occupancy *occupancy,
                           const struct inbox_item *item);
