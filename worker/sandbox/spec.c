#include "sandbox/spec.h"

#include <math.h>
#include <string.h>

struct sandbox_spec spec_create(const struct image *image, const struct language *language,
                                const struct limits *limits)
{
    return (struct sandbox_spec){
        .image = *image,
        .launcher = language->launcher,
        .memory_mb = limits->memory_mb,
        .own_memory_mb = language->launcher ? language->launcher->memory_mb : 0,
        .pids = limits->pids,
        .threads = language->threads + (language->launcher ? language->launcher->threads : 0),
        .disk_mb = limits->disk_mb,
        .cpus = limits->cpus,
    };
}

struct package_mount spec_other_packages(const char *container, const struct installer *installer)
{
    struct package_mount mount = {.path = installer->mount};
    text_format(mount.volume, sizeof mount.volume, "%s.%u", container, installer->syntax);
    return mount;
}

static bool have_same_volumes(const struct sandbox_spec *left, const struct sandbox_spec *right)
{
    if (left->volume_count != right->volume_count)
        return false;
    for (size_t i = 0; i < left->volume_count; i++)
        if (left->volumes[i] != right->volumes[i])
            return false;
    return true;
}

/* Libraries read the number of CPUs as they load, and loading them again takes about as long as a
 * start. */
static bool keeps_preload(const struct sandbox_spec *left, const struct sandbox_spec *right)
{
    return !*left->preload.text || ceil(left->cpus) == ceil(right->cpus);
}

bool spec_same_kind(const struct sandbox_spec *left, const struct sandbox_spec *right)
{
    return left->launcher == right->launcher && left->preload.learned == right->preload.learned &&
           strcmp(left->preload.text, right->preload.text) == 0 &&
           left->threads == right->threads && left->gpus == right->gpus &&
           left->network == right->network && left->proxied == right->proxied &&
           left->for_checker == right->for_checker && left->writes_mount == right->writes_mount &&
           have_same_volumes(left, right) &&
           strcmp(left->packages.volume, right->packages.volume) == 0 &&
           left->disk_mb == right->disk_mb && keeps_preload(left, right) &&
           strcmp(left->home, right->home) == 0 && strcmp(left->image.id, right->image.id) == 0 &&
           strcmp(left->tools_image_id, right->tools_image_id) == 0;
}

bool spec_same_limits(const struct sandbox_spec *left, const struct sandbox_spec *right)
{
    return left->memory_mb == right->memory_mb && left->own_memory_mb == right->own_memory_mb &&
           left->pids == right->pids && left->cpus == right->cpus;
}
