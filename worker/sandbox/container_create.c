#include "sandbox/container_create.h"

#include <math.h>
#include <string.h>

#include "docker/volume.h"
#include "guest/layout.h"
#include "guest/thread_variables.h"
#include "sandbox/placeholders.h"

enum {
    /* init, a fork server, and the threads of the runtime that starts init. */
    OWN_PROCESSES = 8,
    BUILD_MB = 256,
    /* Empty files take no space, so only a count bounds them. */
    MIN_INODES = 2 * MAX_JOB_FILES,
    INODES_PER_MB = 256,
    MAX_TMPFS = 32,
};

struct tmpfs_list {
    struct tmpfs_mount items[MAX_TMPFS];
    size_t count;
    bool for_podman;
};

/* Its top folder belongs to root, so that a job can make no lasting change to it. */
static void add_tmpfs(struct tmpfs_list *tmpfs, const char *path, uint32_t size_mb,
                      const char *access)
{
    struct tmpfs_mount *mount = &tmpfs->items[tmpfs->count++];
    mount->path = path;
    /* Podman refuses nr_inodes, which leaves only the memory limit to bound empty files. Unless
     * told not to, it also copies in the image's files, which the reset could not remove. */
    if (tmpfs->for_podman)
        text_format(mount->options, sizeof mount->options, "%s,size=%um,notmpcopyup", access,
                    size_mb);
    else
        text_format(mount->options, sizeof mount->options, "%s,size=%um,nr_inodes=%u", access,
                    size_mb, MAX(size_mb * INODES_PER_MB, (uint32_t)MIN_INODES));
}

static bool is_same_path(const char *declared, const char *path)
{
    size_t len = strlen(declared);
    while (len > 1 && declared[len - 1] == '/')
        len--;
    return span_is((struct span){declared, len}, path);
}

static bool has_tmpfs(const struct tmpfs_list *tmpfs, const char *path)
{
    for (size_t i = 0; i < tmpfs->count; i++)
        if (is_same_path(path, tmpfs->items[i].path))
            return true;
    return false;
}

/* Looks at the first `count`. A mount inside one of them could never be emptied. */
static bool is_inside_tmpfs(const struct tmpfs_list *tmpfs, size_t count, const char *path)
{
    for (size_t i = 0; i < count; i++)
        if (starts_with(path, tmpfs->items[i].path) && path[strlen(tmpfs->items[i].path)] == '/')
            return true;
    return false;
}

static bool is_granted_mount(const struct sandbox_spec *spec, const char *path)
{
    for (size_t i = 0; i < spec->volume_count; i++)
        if (is_same_path(path, spec->volumes[i]->mount))
            return true;
    return false;
}

static uint32_t report_folder_mb(const struct config *config, const struct sandbox_spec *spec)
{
    /* A turn that fills it must get an error, and not use up its session's memory. */
    if (spec->session)
        return REPORT_MB + config->queue.max_message_mb;
    uint32_t content_mb = MAX(config->queue.max_message_mb, config->blobs.max_mb);
    /* An input, an answer, and an output that may be twice as long. */
    if (spec->for_checker)
        return REPORT_MB + 4 * content_mb + config->judging.max_output_mb;
    return REPORT_MB + content_mb;
}

static const char *work_folder(const struct sandbox_spec *spec)
{
    return *spec->home ? spec->home : WORK_FOLDER;
}

static bool plan_tmpfs(struct tmpfs_list *tmpfs, const struct config *config,
                       const struct sandbox_spec *spec, struct error *err)
{
    /* A checkpoint then need not read every file: see guest/init/file_stamps.h. */
    const char *for_files =
        spec->session && !tmpfs->for_podman ? "exec,strictatime,mode=1777" : "exec,mode=1777";
    add_tmpfs(tmpfs, work_folder(spec), spec->disk_mb, for_files);
    add_tmpfs(tmpfs, "/tmp", spec->disk_mb, for_files);
    add_tmpfs(tmpfs, HOME_FOLDER, spec->disk_mb, for_files);
    add_tmpfs(tmpfs, "/dev/shm", spec->disk_mb, "mode=1777");
    add_tmpfs(tmpfs, REPORT_FOLDER, report_folder_mb(config, spec), "mode=1777");
    add_tmpfs(tmpfs, BUILD_FOLDER, BUILD_MB, "exec,mode=1775");
    if (spec->writes_mount)
        add_tmpfs(tmpfs, MOUNT_FOLDER, spec->disk_mb, "exec,mode=1777");
    size_t writable = tmpfs->count;
    /* Podman would mount these for all to write in. It needs to write in /run itself. */
    if (tmpfs->for_podman) {
        add_tmpfs(tmpfs, "/run", 1, "mode=0755");
        add_tmpfs(tmpfs, "/var/tmp", 1, "ro");
    }
    /* The engine would make each a writable volume, unbounded and never reset. */
    for (const char *path = spec->image.volumes; *path; path += strlen(path) + 1) {
        if (tmpfs->count == MAX_TMPFS)
            return error_set(err, ERR_SYSTEM, "the image declares too many volumes");
        if (has_tmpfs(tmpfs, path) || is_granted_mount(spec, path))
            continue;
        if (is_inside_tmpfs(tmpfs, writable, path))
            return error_set(err, ERR_SYSTEM,
                             "the image declares the volume %s, in a folder that sandq empties "
                             "after each job; build it without that VOLUME",
                             path);
        add_tmpfs(tmpfs, path, 1, "ro");
    }
    return true;
}

struct mount_list {
    struct volume_mount items[5 + PACKAGE_SYNTAXES + MAX_GRANTS];
    size_t count;
    char guest[CONTAINER_NAME_SIZE], tools[CONTAINER_NAME_SIZE];
    char hosts_file[PATH_MAX];
    struct package_mount other_packages[PACKAGE_SYNTAXES];
};

static void add_granted_volumes(struct mount_list *mounts, const struct sandbox_spec *spec)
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

static void add_other_packages(struct mount_list *mounts, const char *container,
                               const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < PACKAGE_SYNTAXES; i++) {
        if (!spec->other_installers[i])
            continue;
        struct package_mount *packages = &mounts->other_packages[i];
        *packages = spec_other_packages(container, spec->other_installers[i]);
        mounts->items[mounts->count++] = (struct volume_mount){
            .volume = packages->volume, .path = packages->path, .kind = SESSION_VOLUME};
    }
}

static bool plan_mounts(struct mount_list *mounts, const struct sandbox_host *host,
                        const struct sandbox_spec *spec, struct error *err)
{
    const struct package_mount *packages = &spec->packages;
    mounts->items[mounts->count++] =
        (struct volume_mount){.volume = mounts->guest, .path = GUEST_FOLDER};
    if (*spec->tools_image_id)
        mounts->items[mounts->count++] =
            (struct volume_mount){.volume = mounts->tools, .path = TOOLS_FOLDER};
    if (packages->path)
        mounts->items[mounts->count++] = (struct volume_mount){
            .volume = packages->volume,
            .path = packages->path,
            .writable = packages->writable,
            .kind = spec->session ? SESSION_VOLUME : PACKAGE_VOLUME,
        };
    if (spec->copied_packages.path)
        mounts->items[mounts->count++] = (struct volume_mount){
            .volume = spec->copied_packages.volume,
            .path = spec->copied_packages.path,
            .kind = PACKAGE_VOLUME,
        };
    add_granted_volumes(mounts, spec);
    if (!guest_volumes_for_init(host->volumes, spec->image.id, mounts->guest, err))
        return false;
    if (!*spec->tools_image_id)
        return true;
    return guest_volumes_for_tool(host->volumes, spec->tools_image_id, TOOLS_FOLDER "/.",
                                  mounts->tools, err);
}

static void add_hosts_file(void *context, const struct volume *guest)
{
    struct mount_list *mounts = context;
    text_format(mounts->hosts_file, sizeof mounts->hosts_file, "%s/etc/hosts", guest->folder);
    mounts->items[mounts->count++] =
        (struct volume_mount){.volume = mounts->hosts_file, .path = "/etc/hosts", .is_bound = true};
}

/* With OFFLINE_BY_RUNTIME the engine writes no /etc/hosts, so the guest's volume supplies one. It
 * is bound by its path, since such an engine cannot mount one file of a volume. */
static bool plan_loopback(enum offline_mode *mode, struct mount_list *mounts, struct docker *docker,
                          struct error *err)
{
    *mode = docker_offline_mode(docker, err);
    if (*mode == OFFLINE_BY_RUNTIME)
        return docker_inspect_volume(docker, mounts->guest, add_hosts_file, mounts, err);
    return *mode == OFFLINE_BY_ENGINE;
}

struct container_env {
    const char *items[32];
    size_t count;
    struct arena *arena;
};

static void add_variables(struct container_env *env, const char *const *variables, size_t count)
{
    memcpy(env->items + env->count, variables, count * sizeof *variables);
    env->count += count;
}

static void add_variable(struct container_env *env, const char *name, const char *value)
{
    env->items[env->count++] = arena_printf(env->arena, "%s=%s", name, value);
}

static void add_folder_variables(struct container_env *env, const struct sandbox_spec *spec)
{
    add_variable(env, "HOME", *spec->home ? spec->home : HOME_FOLDER);
    if (!*spec->home)
        return;
    add_variable(env, WORK_FOLDER_VARIABLE, spec->home);
    /* Or what libraries cache would be among a turn's files. */
    add_variable(env, "XDG_CACHE_HOME", HOME_FOLDER "/.cache");
}

static void plan_environment(struct container_env *env, const struct sandbox_spec *spec)
{
    static const char *const usual[] = {
        "USER=nobody",
        "LANG=C.UTF-8",
        ("SANDQ_INPUT=" INPUT_FILE),
        ("SANDQ_RESULT=" RESULT_FILE),
    };
    /* Git refuses a repository in a folder that root owns, and a commit with no address. */
    static const char *const for_git[] = {
        "GIT_CONFIG_COUNT=1",
        "GIT_CONFIG_KEY_0=safe.directory",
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
    add_folder_variables(env, spec);
    add_variables(env, usual, ARRAY_LEN(usual));
    add_variables(env, for_git, ARRAY_LEN(for_git));
    add_variable(env, "GIT_CONFIG_VALUE_0", work_folder(spec));
    if (spec->proxied)
        add_variables(env, for_proxy, ARRAY_LEN(for_proxy));
    const char *threads = arena_printf(env->arena, "%.0f", ceil(spec->cpus));
    for (size_t i = 0; i < ARRAY_LEN(thread_variables); i++)
        add_variable(env, thread_variables[i], threads);
}

struct container_size container_size_for(const struct sandbox_spec *spec, uint32_t memory_mb,
                                         uint32_t pids)
{
    return (struct container_size){
        .memory_mb = memory_mb + spec->own_memory_mb,
        .pids = pids + OWN_PROCESSES + spec->threads,
        .cpus = spec->cpus,
    };
}

bool container_create(const struct sandbox_host *host, const char *name,
                      const struct sandbox_spec *spec, struct error *err)
{
    struct tmpfs_list tmpfs = {.for_podman = docker_is_podman(host->docker)};
    struct mount_list mounts = {0};
    AUTO_ARENA struct arena arena = {0};
    struct container_env env = {.arena = &arena};
    enum offline_mode offline_mode = OFFLINE_UNKNOWN;
    if (!plan_tmpfs(&tmpfs, host->config, spec, err) || !plan_mounts(&mounts, host, spec, err))
        return false;
    add_other_packages(&mounts, name, spec);
    if (!spec->network && !plan_loopback(&offline_mode, &mounts, host->docker, err))
        return false;
    plan_environment(&env, spec);
    struct container_spec container = {
        .name = name,
        .image = spec->image.id,
        .program = GUEST_FOLDER "/init",
        .owner = host->owner,
        .env = {.items = env.items, .count = env.count},
        .network = spec->network,
        .offline_mode = offline_mode,
        .size = container_size_for(spec, spec->memory_mb, spec->pids),
        .gpus = spec->gpus,
        .has_low_weight = spec->starts_slowly,
        .tmpfs = tmpfs.items,
        .tmpfs_count = tmpfs.count,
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
        frame_field_add_all(fields, FIELD_VARIABLE, launcher->env);
    }
    if (launcher && launcher->mode == LAUNCH_FORK) {
        AUTO_BUF struct buf preload = {.max = 16 * KIB};
        buf_printf(&preload, "SANDQ_PRELOAD=%s", spec->preload.text);
        frame_field_add(fields, FIELD_VARIABLE, buf_text(&preload));
    }
    if (spec->writes_mount)
        frame_field_add(fields, FIELD_EMPTIED, MOUNT_FOLDER);
    if (*spec->tools_image_id)
        frame_field_add(fields, FIELD_FILLED, TOOLS_FOLDER);
    if (spec->packages.path && !spec->session)
        frame_field_add(fields, spec->packages.writable ? FIELD_WRITABLE : FIELD_FILLED,
                        spec->packages.path);
    if (spec->copied_packages.path)
        frame_field_add(fields, FIELD_FILLED, spec->copied_packages.path);
    if (spec->packages.path && spec->packages.writable)
        frame_field_add(fields, FIELD_KEPT, spec->packages.path);
    for (size_t i = 0; i < spec->volume_count; i++) {
        const struct shared_volume *volume = spec->volumes[i];
        if (!volume->writable)
            continue;
        frame_field_add(fields, FIELD_KEPT, volume->mount);
        if (is_set(volume->volume))
            frame_field_add(fields, FIELD_WRITABLE, volume->mount);
    }
}
