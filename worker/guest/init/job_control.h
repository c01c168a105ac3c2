/* Stops and continues all of a session's processes, unseen by the shells in its terminals. Such a
 * shell would take its command for one that the user has stopped, and show its prompt. */
#pragma once

void job_control_stop_all(void);
void job_control_continue_all(void);
