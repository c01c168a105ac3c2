/* The stages that read and change a session's files. */
#pragma once

#include "pipeline/attempt.h"

/* A step for which op_is_file_step holds. */
void step_use_files(const struct attempt *attempt, struct session *session,
                    struct outcome *outcome);
/* A turn that waited for packages let go of its session. Under `enforce`, it is inspected again if
 * files have come meanwhile. */
void step_renew_inspection(const struct attempt *attempt, const struct session *session,
                           struct inspection *inspection);
