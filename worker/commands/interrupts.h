/* Turns SIGINT and SIGTERM into a descriptor that a command polls. */
#pragma once

/* A signalfd. The signals keep their usual effect until they are deferred or blocked, so that
 * Ctrl-C ends a wait for standard input. */
int interrupts_open(void);
/* Gives the command some seconds to notice a signal and tidy up. One that is left unread for
 * longer, because a call blocks, ends the process. Call before starting threads. */
void interrupts_defer(void);
/* Both of the above. */
int interrupts_catch(void);
/* The same with no time limit, for a server, whose drain has its own. */
int interrupts_catch_for_serving(void);
