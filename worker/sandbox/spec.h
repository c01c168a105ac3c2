/* A spec describes a sandbox: its kind, which is fixed when it starts, and the limits that a resize
 * can change. */
#pragma once

#include "docker/container.h"
#include "job/home.h"

/* The kinds of volume that hold packages. */
#define PACKAGE_VOLUME "packages"
#define SESSION_VOLUME "session"

struct package_mount {
    char volume[CONTAINER_NAME_SIZE];
    const char *path; /* NULL if there is none. */
    bool writable;
};

enum { PRELOAD_TEXT_SIZE = 2048 };

/* What a fork server loads before any job arrives. */
struct preload {
    char text[PRELOAD_TEXT_SIZE]; /* For the launcher to read. Empty for nothing. */
    bool learned; /* From one tenant's jobs, so no other tenant may have the sandbox. */
};

struct sandbox_spec {
    struct image image;
    char version[VERSION_SIZE]; /* Of the job's language in it, or empty. No part of its kind. */
    const struct launcher *launcher; /* May be NULL. */
    struct preload preload;
    char tools_image_id[IMAGE_ID_SIZE]; /* Another image whose tools it gets, or empty. */
    char home[HOME_SIZE];               /* A session's `home`, or empty. */
    uint32_t memory_mb, pids, disk_mb, gpus;
    uint32_t own_memory_mb, threads; /* The runtime's, on top of the job's memory and pids. */
    double cpus;
    const char *network; /* A Docker network, as the settings name it, or NULL. */
    bool proxied, session;
    bool starts_slowly; /* With a low CPU weight. No part of its kind. */
    bool writes_mount;  /* MOUNT_FOLDER is one more folder to write in. */
    bool for_checker;   /* It is given answers, so no job's own program may ever have it. */
    const struct shared_volume *volumes[MAX_GRANTS]; /* Rows of the settings, in their order. */
    size_t volume_count;
    struct package_mount packages;
    /* For a session on an image of several languages, by syntax: those of the languages that are
     * not its own. Each may be NULL, and otherwise gets a volume. */
    const struct installer *other_installers[PACKAGE_SYNTAXES];
    struct package_mount copied_packages; /* Read-only, in a container that copies them. */
};

struct sandbox_spec spec_create(const struct image *image, const struct language *language,
                                const struct limits *limits);
/* That of one of `other_installers`. Its name is the container's, a dot and more. */
struct package_mount spec_other_packages(const char *container, const struct installer *installer);
/* Whether sandbox_fit can turn a sandbox of the one into one of the other. */
bool spec_same_kind(const struct sandbox_spec *left, const struct sandbox_spec *right);
bool spec_same_limits(const struct sandbox_spec *left, const struct sandbox_spec *right);
