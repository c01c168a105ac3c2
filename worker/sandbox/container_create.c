#include "sandbox/container_create.h"

#include <math.h>
#include <string.h>

#include "docker/volume.h"
#include "guest/layout.h"
#include "sandbox/placeholders.h"

enum {
    /* init, a fork server, and the threads of the runtime that starts init. */
    OWN_PROCESSES = 8,
    REPORT_MB = 64, /* Besides a case's stdin. */
    BUILD_MB = 256,
    /* Empty files take no space, so only a count bounds them. */
    LEAST_INODES = 2 * MAX_JOB_FILES,
    INODES_PER_MB = 256,
    MAX_TMPFS = 32,
};

struct places {
    struct tmpfs_mount items[MAX_TMPFS];
    size_t count;
    bool for_podman;
};

/* Roots belong to root, so that a job can change nothing about them that outlives it. */
static void add_place(struct places *places, const char *path, uint32_t size_mb, const char *access)
{
    struct tmpfs_mount *place = &places->items[places->count++];
    place->path = path;
    /* Podman refuses nr_inodes, which leaves only the memory limit to bound empty files. Unless
     * told not to, it also copies in the image's files, which the reset could not remove. */
    if (places->for_podman)
        text_format(place->options, sizeof place->options, "%s,size=%um,notmpcopyup", access,
                    size_mb);
    else
        text_format(place->options, sizeof place->options, "%s,size=%um,nr_inodes=%u", access,
                    size_mb, MAX(size_mb * INODES_PER_MB, (uint32_t)LEAST_INODES));
}

static bool is_same_place(const char *declared, const char *place)
{
    size_t len = strlen(declared);
    while (len > 1 && declared[len - 1] == '/')
        len--;
    return span_is((struct span){declared, len}, place);
}

static bool has_place(const struct places *places, const char *path)
{
    for (size_t i = 0; i < places->count; i++)
        if (is_same_place(path, places->items[i].path))
            return true;
    return false;
}

/* A mount there could never be emptied. */
static bool is_inside_a_place(const struct places *places, size_t count, const char *path)
{
    for (size_t i = 0; i < count; i++)
        if (starts_with(path, places->items[i].path) && path[strlen(places->items[i].path)] == '/')
            return true;
    return false;
}

static bool is_granted_mount(const struct sandbox_spec *spec, const char *path)
{
    for (size_t i = 0; i < spec->volume_count; i++)
        if (is_same_place(path, spec->volumes[i]->mount))
            return true;
    return false;
}

static bool plan_places(struct places *places, const struct config *config,
                        const struct sandbox_spec *spec, struct error *err)
{
    add_place(places, WORK_FOLDER, spec->disk_mb, "exec,mode=1777");
    add_place(places, "/tmp", spec->disk_mb, "exec,mode=1777");
    add_place(places, HOME_FOLDER, spec->disk_mb, "exec,mode=1777");
    add_place(places, "/dev/shm", spec->disk_mb, "mode=1777");
    add_place(places, REPORT_FOLDER, REPORT_MB + config->queue.max_message_mb, "mode=1777");
    add_place(places, BUILD_FOLDER, BUILD_MB, "exec,mode=1775");
    size_t writable = places->count;
    /* Podman would mount these for all to write in. It needs to write in /run itself. */
    if (places->for_podman) {
        add_place(places, "/run", 1, "mode=0755");
        add_place(places, "/var/tmp", 1, "ro");
    }
    /* The engine would make each a writable volume, unbounded and never reset. */
    for (const char *path = spec->image.volumes; *path; path += strlen(path) + 1) {
        if (places->count == MAX_TMPFS)
            return error_set(err, ERR_SYSTEM, "the image declares too many volumes");
        if (has_place(places, path) || is_granted_mount(spec, path))
            continue;
        if (is_inside_a_place(places, writable, path))
            return error_set(err, ERR_SYSTEM,
                             "the image declares the volume %s, in a folder that sandq empties "
                             "after each job; build it without that VOLUME",
                             path);
        add_place(places, path, 1, "ro");
    }
    return true;
}

struct mounts {
    struct volume_mount items[4 + MAX_GRANTS];
    size_t count;
    char guest[CONTAINER_NAME_SIZE], tools[CONTAINER_NAME_SIZE];
    char hosts_file[PATH_MAX];
};

static void add_granted_volumes(struct mounts *mounts, const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < spec->volume_count; i++) {
        const struct shared_volume *volume = spec->volumes[i];
        bool is_folder = is_set(volume->folder);
        mounts->items[mounts->count++] = (struct volume_mount){
            .volume = is_folder ? volume->folder : volume->volume,
            .path = volume->mount,
            .writable = volume->writable,
            .is_bound = is_folder,
        };
    }
}

static bool plan_mounts(struct mounts *mounts, const struct sandbox_host *host,
                        const struct sandbox_spec *spec, struct error *err)
{
    const struct package_mount *packages = &spec->packages;
    mounts->items[mounts->count++] = (struct volume_mount){mounts->guest, .path = GUEST_FOLDER};
    if (*spec->tools_image_id)
        mounts->items[mounts->count++] = (struct volume_mount){mounts->tools, .path = TOOLS_FOLDER};
    if (packages->path)
        mounts->items[mounts->count++] =
            (struct volume_mount){packages->volume, packages->path, packages->writable,
                                  .kind = spec->session ? SESSION_VOLUME : PACKAGE_VOLUME};
    add_granted_volumes(mounts, spec);
    return guest_volumes_init(host->volumes, spec->image.id, mounts->guest, err) &&
           (!*spec->tools_image_id || guest_volumes_tool(host->volumes, spec->tools_image_id,
                                                         TOOLS_FOLDER "/.", mounts->tools, err));
}

static void add_hosts_file(void *context, const struct volume *guest)
{
    struct mounts *mounts = context;
    text_format(mounts->hosts_file, sizeof mounts->hosts_file, "%s/etc/hosts", guest->folder);
    mounts->items[mounts->count++] =
        (struct volume_mount){mounts->hosts_file, "/etc/hosts", .is_bound = true};
}

/* An engine that is left out writes no /etc/hosts, so the guest's volume supplies one. It is bound
 * by its path, since that engine cannot mount one file of a volume. */
static bool plan_loopback(enum offline_mode *mode, struct mounts *mounts, struct docker *docker,
                          struct error *err)
{
    *mode = docker_offline_mode(docker, err);
    if (*mode == OFFLINE_BY_RUNTIME)
        return docker_inspect_volume(docker, mounts->guest, add_hosts_file, mounts, err);
    return *mode == OFFLINE_BY_ENGINE;
}

struct environment {
    const char *items[24];
    size_t count;
    char threads[4][48];
};

static void add_variables(struct environment *env, const char *const *variables, size_t count)
{
    memcpy(env->items + env->count, variables, count * sizeof *variables);
    env->count += count;
}

static void plan_environment(struct environment *env, const struct sandbox_spec *spec)
{
    static const char *const usual[] = {
        ("HOME=" HOME_FOLDER),         "USER=nobody", "LANG=C.UTF-8", ("SANDQ_INPUT=" INPUT_FILE),
        ("SANDQ_RESULT=" RESULT_FILE),
    };
    /* Git refuses a repository in a folder that root owns, and a commit with no address. */
    static const char *const for_git[] = {
        "GIT_CONFIG_COUNT=1",
        "GIT_CONFIG_KEY_0=safe.directory",
        ("GIT_CONFIG_VALUE_0=" WORK_FOLDER),
        "EMAIL=nobody@sandbox.invalid",
    };
    static const char *const for_proxy[] = {
        ("HTTP_PROXY=" PROXY_URL),
        ("HTTPS_PROXY=" PROXY_URL),
        ("http_proxy=" PROXY_URL),
        ("https_proxy=" PROXY_URL),
        "NO_PROXY=localhost,127.0.0.1,::1",
        "no_proxy=localhost,127.0.0.1,::1",
        ("NODE_OPTIONS=--require " GUEST_FOLDER "/node/proxy.js"),
    };
    /* Numeric libraries would start a thread for each of the host's CPUs. */
    static const char *const thread_variables[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                                   "MKL_NUM_THREADS", "GOMAXPROCS"};
    add_variables(env, usual, ARRAY_LEN(usual));
    add_variables(env, for_git, ARRAY_LEN(for_git));
    add_variables(env, for_proxy, spec->proxied ? ARRAY_LEN(for_proxy) : 0);
    for (size_t i = 0; i < ARRAY_LEN(thread_variables); i++) {
        text_format(env->threads[i], sizeof env->threads[i], "%s=%.0f", thread_variables[i],
                    ceil(spec->cpus));
        env->items[env->count++] = env->threads[i];
    }
}

uint32_t container_pids(const struct sandbox_spec *spec, uint32_t job_pids)
{
    return job_pids + OWN_PROCESSES + spec->threads;
}

bool container_create(const struct sandbox_host *host, const char *name,
                      const struct sandbox_spec *spec, struct error *err)
{
    struct places places = {.for_podman = docker_is_podman(host->docker)};
    struct mounts mounts = {0};
    struct environment env = {0};
    enum offline_mode offline_mode = OFFLINE_UNKNOWN;
    if (!plan_places(&places, host->config, spec, err) || !plan_mounts(&mounts, host, spec, err) ||
        (!spec->network && !plan_loopback(&offline_mode, &mounts, host->docker, err)))
        return false;
    plan_environment(&env, spec);
    struct container_spec container = {
        .name = name,
        .image = spec->image.id,
        .program = GUEST_FOLDER "/init",
        .owner = host->owner,
        .env = {env.items, env.count},
        .network = spec->network,
        .offline_mode = offline_mode,
        .memory_mb = spec->memory_mb + spec->own_memory_mb,
        .pids = container_pids(spec, spec->pids),
        .gpus = spec->gpus,
        .cpus = spec->cpus,
        .tmpfs = places.items,
        .tmpfs_count = places.count,
        .volumes = mounts.items,
        .volume_count = mounts.count,
    };
    return docker_create(host->docker, &container, err);
}

void container_add_setup(struct buf *fields, const struct sandbox_spec *spec)
{
    const struct launcher *launcher = spec->launcher;
    if (launcher) {
        placeholders_add_fields(fields, FIELD_ARGUMENT, launcher->argv, spec->memory_mb);
        field_add_all(fields, FIELD_VARIABLE, launcher->env);
    }
    if (launcher && launcher->mode == LAUNCH_FORK) {
        AUTO_BUF struct buf preload = {.max = 16 * KIB};
        buf_add_text(&preload, "SANDQ_PRELOAD=");
        for (size_t i = 0; spec->preloads >> i; i++)
            if (spec->preloads >> i & 1)
                buf_printf(&preload, "%s%s", i ? "," : "", launcher->preload.items[i]);
        field_add(fields, FIELD_VARIABLE, buf_text(&preload));
    }
    if (*spec->tools_image_id)
        field_add(fields, FIELD_FILLED, TOOLS_FOLDER);
    if (spec->packages.path && !spec->session)
        field_add(fields, spec->packages.writable ? FIELD_WRITABLE : FIELD_FILLED,
                  spec->packages.path);
    if (spec->packages.path && spec->packages.writable)
        field_add(fields, FIELD_KEPT, spec->packages.path);
    for (size_t i = 0; i < spec->volume_count; i++) {
        const struct shared_volume *volume = spec->volumes[i];
        if (!volume->writable)
            continue;
        field_add(fields, FIELD_KEPT, volume->mount);
        if (is_set(volume->volume))
            field_add(fields, FIELD_WRITABLE, volume->mount);
    }
}
