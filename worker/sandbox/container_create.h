/* Turns a sandbox's spec into a container: its mounts, limits and environment, and what init is
 * told as it starts. */
#pragma once

#include "sandbox/sandbox.h"

/* Creates the container for a spec, and does not start it. */
MUST_CHECK bool container_create(const struct sandbox_host *host, const char *name,
                                 const struct sandbox_spec *spec, struct error *err);

/* The container's limits, for a job that may have that much memory and so many processes. */
struct container_size container_size_for(const struct sandbox_spec *spec, uint32_t memory_mb,
                                         uint32_t pids);

/* Adds the fields of the container's FRAME_SETUP. */
void container_add_setup(struct buf *fields, const struct sandbox_spec *spec);
