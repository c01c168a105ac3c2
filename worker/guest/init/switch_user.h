/* Changes the user that init acts as. It has only CAP_SETUID and CAP_SETGID, so it reaches a job's
 * files and processes by taking the job's user for a moment. Each of these aborts on failure, which
 * ends the container. */
#pragma once

#include <sys/types.h>

/* Files are made and checked as this user, until the next call. 0 returns to root. */
void switch_user_for_files(uid_t user);
/* Signals and IPC too. Root stays the saved user, so the job cannot trace init meanwhile. */
void switch_user_temporarily(uid_t user);
/* For a child: no way back, and no capability left. */
void switch_user_permanently(uid_t user);
