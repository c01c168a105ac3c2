#pragma once

/* Says when the engine is away or the audit is back, tends the pool and the images, removes what
 * dead workers left, and applies the audit's retention. The argument is the struct worker. */
void *janitor_thread(void *argument);
