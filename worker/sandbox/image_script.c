#include "sandbox/image_script.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/embedded.h"
#include "docker/context.h"

static const char unpack_and_run[] = "set -e\n"
                                     "folder=$(mktemp -d)\n"
                                     "trap 'rm -rf \"$folder\"' EXIT\n"
                                     "tar -xp --touch -f - -C \"$folder\"\n"
                                     "source \"$folder/scripts/images\" \"$@\"\n";

/* Returns a descriptor, or -1. */
static int open_archive(void)
{
    struct span archive = embedded_find("", "images.tar");
    int fd = memfd_create("images.tar", MFD_CLOEXEC);
    if (fd >= 0 && (!fd_write_all(fd, archive) || lseek(fd, 0, SEEK_SET) < 0))
        fd_release(&fd);
    return fd;
}

static void add_unset(struct strings *argv, const char *entry, struct arena *arena)
{
    arena_append_copy(arena, argv,
                      arena_printf(arena, "--unset=%.*s", (int)strcspn(entry, "="), entry));
}

/* A recipe runs other people's programs, and some save their state in the image, which every
 * tenant can read. The mirrors are the builder's only settings. */
static void hide_credentials(struct strings *argv, const struct config *config, struct arena *arena)
{
    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, "SANDQ_") && !starts_with(*entry, "SANDQ_DEBIAN_"))
            add_unset(argv, *entry, arena);
    for (size_t i = 0; i < config->secrets.count; i++) {
        const struct secret *secret = config->secrets.items[i];
        if (is_set(secret->env))
            add_unset(argv, secret->env, arena);
    }
}

/* For the `docker` command. */
static void add_engine(struct strings *argv, const struct docker_address *address,
                       struct arena *arena)
{
    arena_append_copy(arena, argv, "--unset=DOCKER_CONTEXT");
    arena_append_copy(arena, argv, arena_printf(arena, "DOCKER_HOST=%s", address->host));
    if (*address->cert_path) {
        arena_append_copy(arena, argv,
                          arena_printf(arena, "DOCKER_CERT_PATH=%s", address->cert_path));
        arena_append_copy(arena, argv, "DOCKER_TLS_VERIFY=1");
    }
}

bool image_script_prepare(const struct config *config, struct strings arguments,
                          struct arena *arena, struct image_script *script, struct error *err)
{
    static const char *shell[] = {"bash", "-c", unpack_and_run, "sandq"};
    struct docker_address address;
    if (!docker_find_address(&config->docker, &address, err))
        return false;
    *script = (struct image_script){.input = open_archive()};
    if (script->input < 0)
        return error_set(err, ERR_SYSTEM, "cannot unpack the recipes: %m");
    arena_append_copy(arena, &script->argv, "env");
    hide_credentials(&script->argv, config, arena);
    add_engine(&script->argv, &address, arena);
    arena_append_copies(arena, &script->argv,
                        (struct strings){.items = shell, .count = ARRAY_LEN(shell)});
    arena_append_copies(arena, &script->argv, arguments);
    return true;
}
