/* Serves the side calls that change a session's files: RUN_WRITES, RUN_MAKE_FOLDER, RUN_REMOVE and
 * RUN_MOVE. A large folder is dealt with between init's other work, and its report comes later. */
#pragma once

#include "guest/init/session_server.h"

/* False if the frame is for something else. */
bool file_edits_take(struct session_server *session, struct side_call *call, struct frame frame);
