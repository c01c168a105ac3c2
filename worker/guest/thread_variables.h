/* Numeric libraries would start a thread for each of the host's CPUs. These variables give them
 * the job's `cpus` instead, rounded up. The worker sets them at a start, and init at a resize. */
#pragma once

static const char *const thread_variables[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                               "MKL_NUM_THREADS", "GOMAXPROCS"};
