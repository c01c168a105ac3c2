#include "sandbox/blueprint.h"

#include <math.h>
#include <string.h>

#include "guest/layout.h"

enum {
    /* init, a fork server, and the threads of the runtime that starts init. */
    OWN_PROCESSES = 8,
    REPORT_MB = 64,
    BUILD_MB = 256,
    /* Empty files take no space, so only a count bounds them. */
    LEAST_INODES = 2 * MAX_JOB_FILES,
    INODES_PER_MB = 256,
    MAX_TMPFS = 32,
};

struct places {
    struct tmpfs_mount items[MAX_TMPFS];
    size_t count;
};

/* Roots belong to root, so that a job can change nothing about them that outlives it. */
static void add_place(struct places *places, const char *path, uint32_t size_mb, const char *access)
{
    struct tmpfs_mount *place = &places->items[places->count++];
    place->path = path;
    text_format(place->options, sizeof place->options, "%s,size=%um,nr_inodes=%u", access, size_mb,
                MAX(size_mb * INODES_PER_MB, (uint32_t)LEAST_INODES));
}

static bool has_place(const struct places *places, const char *path)
{
    size_t len = strlen(path);
    while (len > 1 && path[len - 1] == '/')
        len--;
    for (size_t i = 0; i < places->count; i++)
        if (span_is((struct span){path, len}, places->items[i].path))
            return true;
    return false;
}

static bool plan_places(struct places *places, const struct sandbox_spec *spec, struct error *err)
{
    char for_builder[48];
    text_format(for_builder, sizeof for_builder, "exec,mode=0775,gid=%d", BUILD_USER);
    add_place(places, WORK_FOLDER, spec->disk_mb, "exec,mode=1777");
    add_place(places, "/tmp", spec->disk_mb, "exec,mode=1777");
    add_place(places, HOME_FOLDER, spec->disk_mb, "exec,mode=1777");
    add_place(places, "/dev/shm", spec->disk_mb, "mode=1777");
    add_place(places, REPORT_FOLDER, REPORT_MB, "mode=1777");
    add_place(places, BUILD_FOLDER, BUILD_MB, for_builder);
    /* The engine would make each a writable volume, unbounded and never reset. */
    for (const char *path = spec->image.volumes; *path; path += strlen(path) + 1) {
        if (places->count == MAX_TMPFS)
            return error_set(err, ERR_SYSTEM, "the image declares too many volumes");
        if (!has_place(places, path))
            add_place(places, path, 1, "ro");
    }
    return true;
}

static bool plan_volumes(const struct engine *engine, const struct sandbox_spec *spec,
                         char names[2][CONTAINER_NAME_SIZE], struct error *err)
{
    return volumes_guest(engine->volumes, spec->image.id, names[0], err) &&
           (!spec->tool ||
            volumes_tool(engine->volumes, spec->tool_image_id, spec->tool, names[1], err));
}

bool blueprint_create_container(const struct engine *engine, const char *name,
                                const struct sandbox_spec *spec, struct error *err)
{
    struct places places = {0};
    char volumes[2][CONTAINER_NAME_SIZE];
    if (!plan_places(&places, spec, err) || !plan_volumes(engine, spec, volumes, err))
        return false;

    /* Numeric libraries would start a thread for each of the host's CPUs. */
    static const char *const thread_variables[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                                   "MKL_NUM_THREADS", "GOMAXPROCS"};
    char threads[ARRAY_LEN(thread_variables)][48];
    for (size_t i = 0; i < ARRAY_LEN(threads); i++)
        text_format(threads[i], sizeof threads[i], "%s=%.0f", thread_variables[i],
                    ceil(spec->cpus));
    const char *env[] = {
        ("HOME=" HOME_FOLDER),
        "USER=nobody",
        "LANG=C.UTF-8",
        ("SANDQ_INPUT=" INPUT_FILE),
        ("SANDQ_RESULT=" RESULT_FILE),
        threads[0],
        threads[1],
        threads[2],
        threads[3],
    };
    struct volume_mount mounts[] = {{volumes[0], GUEST_FOLDER, false},
                                    {volumes[1], TOOLS_FOLDER, false}};
    struct container_spec container = {
        .name = name,
        .image = spec->image.id,
        .program = GUEST_FOLDER "/init",
        .owner = engine->owner,
        .env = {env, ARRAY_LEN(env)},
        .memory_mb = spec->memory_mb,
        .pids = spec->pids + OWN_PROCESSES + (spec->launcher ? spec->launcher->threads : 0),
        .cpus = spec->cpus,
        .tmpfs = places.items,
        .tmpfs_count = places.count,
        .volumes = mounts,
        .volume_count = spec->tool ? 2 : 1,
    };
    return docker_create(engine->docker, &container, err);
}
