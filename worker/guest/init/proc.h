/* Looks at the threads of the container's other processes. */
#pragma once

/* How many are on a CPU or wait for one. It stops counting once it has `enough`. */
unsigned threads_count_runnable(double enough);
