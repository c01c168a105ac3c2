/* What a job keeps when a worker moves it to an overflow queue. The copy has that worker's AMQP
 * user_id, so the first sender's travels in a record, which counts only if a worker wrote it. */
#pragma once

#include "daemon/inbox_item.h"

struct move_record moved_job_record(const struct inbox_item *item, int64_t now_ms,
                                    int64_t now_wall_ms);

/* For a new item whose message has a record. `own_user` is this worker's login at the broker. */
void moved_job_adopt(struct inbox_item *item, const struct access_config *access,
                     const char *own_user, int64_t now_wall_ms);
