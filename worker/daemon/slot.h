#pragma once

/* Runs jobs until the worker drains. The argument is the struct worker. */
void *slot_thread(void *argument);
