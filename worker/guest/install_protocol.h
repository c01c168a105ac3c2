/* How a session's program asks the worker for packages.
 *
 * It runs `init --install WORD...`, which sends the words to the session's init, each ended by a
 * NUL. init passes them on in FRAME_INSTALL, which belongs to no call, and reads none of them. The
 * worker answers with the same frame in a side call: an exit code in one byte, then text for
 * stderr. There is one request at a time. deps/install_request.h says what the words mean. */
#pragma once

#include "guest/layout.h"

#define INSTALL_OPTION "--install"
/* Root owns it, so it outlasts the removal of a turn's reports. */
#define INSTALL_SOCKET REPORT_FOLDER "/install.socket"

enum { MAX_INSTALL_MESSAGE_BYTES = 32 * 1024 };
enum install_exit_code { INSTALL_DONE = 0, INSTALL_FAILED = 1, INSTALL_REFUSED = 77 };
