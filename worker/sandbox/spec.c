#include "sandbox/spec.h"

#include <ctype.h>
#include <string.h>

/* Preloaded modules count against the job's memory, which matters when it has little. */
enum { LEAST_MEMORY_FOR_PRELOADS_MB = 256 };

struct sandbox_spec spec_create(const struct image *image, const struct language *language,
                                const struct limits *limits, size_t preloads)
{
    return (struct sandbox_spec){
        .image = *image,
        .launcher = language->launcher,
        .preloads = preloads,
        .memory_mb = limits->memory_mb,
        .pids = limits->pids,
        .threads = language->threads + (language->launcher ? language->launcher->threads : 0),
        .disk_mb = limits->disk_mb,
        .cpus = limits->cpus,
    };
}

bool spec_equal(const struct sandbox_spec *left, const struct sandbox_spec *right)
{
    return left->launcher == right->launcher && left->preloads == right->preloads &&
           left->threads == right->threads && left->gpus == right->gpus &&
           left->network == right->network && left->proxied == right->proxied &&
           left->volumes == right->volumes &&
           strcmp(left->packages.volume, right->packages.volume) == 0 &&
           left->memory_mb == right->memory_mb && left->pids == right->pids &&
           left->disk_mb == right->disk_mb && left->cpus == right->cpus &&
           strcmp(left->image.id, right->image.id) == 0 &&
           strcmp(left->tools_image_id, right->tools_image_id) == 0;
}

static bool has_word(struct span line, struct span word)
{
    const char *end = line.data + line.len;
    for (const char *at = line.data; (at = memmem(at, (size_t)(end - at), word.data, word.len));
         at++) {
        const char *after = at + word.len;
        if (at > line.data && strchr(" ,", at[-1]) &&
            (after == end || !(isalnum((unsigned char)*after) || *after == '_')))
            return true;
    }
    return false;
}

size_t spec_most_preloads(const struct job *job)
{
    if (!job->language->launcher || job->session ||
        job->limits.memory_mb < LEAST_MEMORY_FOR_PRELOADS_MB)
        return 0;
    return job->language->launcher->preload.count;
}

size_t spec_guess_preloads(const struct job *job)
{
    if (spec_most_preloads(job) == 0)
        return 0;
    struct strings modules = job->language->launcher->preload;
    size_t count = 0;
    for (const char *at = span_without_bom(job->code).data; *at && count < modules.count;) {
        at += strspn(at, " \t\n");
        struct span line = {at, strcspn(at, "\n#")};
        bool imports = starts_with(at, "import ") || starts_with(at, "from ");
        for (size_t i = count; imports && i < modules.count; i++)
            if (has_word(line, (struct span){modules.items[i], strcspn(modules.items[i], ".")}))
                count = i + 1;
        at = strchrnul(at, '\n');
    }
    return count;
}
