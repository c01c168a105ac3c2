/* All that is fixed when a sandbox starts. Jobs with equal specs can use the same one. */
#pragma once

#include "docker/docker.h"
#include "job/job.h"

struct sandbox_spec {
    struct image image;
    const struct launcher *launcher; /* May be NULL. */
    size_t preloads;                 /* How many of the launcher's modules are loaded. */
    const char *tool;                /* A program to bring from another image, or NULL. */
    char tool_image_id[IMAGE_ID_SIZE];
    uint32_t memory_mb, pids, disk_mb;
    double cpus;
};

struct sandbox_spec spec_create(const struct image *image, const struct language *language,
                                const struct limits *limits, size_t preloads);
bool spec_equal(const struct sandbox_spec *left, const struct sandbox_spec *right);

/* How many modules to preload for this job. It looks for their names on lines that import, and
 * parses nothing: a wrong guess costs time and changes no result. */
size_t spec_guess_preloads(const struct job *job);
