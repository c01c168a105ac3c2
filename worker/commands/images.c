/* `sandq images` lists or builds images, by running an embedded copy of scripts/images. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "commands/command.h"
#include "common/embedded.h"
#include "docker/context.h"

static const char about[] =
    "Lists the sandq.local images, or builds them from Debian's packages. With no NAME it builds\n"
    "those for Python, JavaScript, TypeScript and Bash. One that is current is left alone.\n"
    "A build needs root or sudo, and installs mmdebstrap with apt if that is missing.\n"
    "SANDQ_DEBIAN_MIRROR and SANDQ_DEBIAN_SECURITY_MIRROR say where the packages come from.\n";

static const struct command_help help = {
    .usage = "images [list] [FLAGS]\n"
             "       sandq images build [NAME | FILE.recipe]... [FLAGS]",
    .about = about,
    .examples = "  sandq images build\n"
                "  sandq images build go rust\n"
                "  sandq images build --rebuild python\n"
                "  sandq images build lua.recipe\n",
};

/* The script and the recipes travel inside the program, so that they always match it, and no
 * folder is searched for something to run as root. $1 is the archive's descriptor. */
static const char unpack_and_run[] = "set -e\n"
                                     "folder=$(mktemp -d)\n"
                                     "trap 'rm -rf \"$folder\"' EXIT\n"
                                     "archive=$1 && shift\n"
                                     "tar -xp --touch -f - -C \"$folder\" <&\"$archive\"\n"
                                     "exec {archive}<&-\n"
                                     "source \"$folder/scripts/images\" \"$@\"\n";

/* Returns a descriptor that survives exec, or -1. */
static int open_archive(void)
{
    const struct embedded_file *file = embedded_files;
    while (file->name && strcmp(file->name, "images.tar") != 0)
        file++;
    int fd = memfd_create("images.tar", 0);
    if (fd >= 0 && (!fd_write_all(fd, file->content) || lseek(fd, 0, SEEK_SET) < 0))
        fd_release(&fd);
    return fd;
}

/* So that the `docker` command reaches the engine that jobs will run on. */
static bool export_engine(const struct config *config, struct error *err)
{
    struct docker_address address;
    if (!docker_find_address(&config->docker, &address, err))
        return false;
    setenv("DOCKER_HOST", address.host, true);
    unsetenv("DOCKER_CONTEXT");
    if (*address.cert_path) {
        setenv("DOCKER_CERT_PATH", address.cert_path, true);
        setenv("DOCKER_TLS_VERIFY", "1", true);
    }
    return true;
}

/* Returns only on failure. */
static int exec_image_script(struct invocation *call, const char *action, bool rebuild)
{
    AUTO_FD int archive = open_archive();
    if (archive < 0) {
        print_note("cannot unpack the recipes: %m");
        return EXIT_FAILURE;
    }
    char descriptor[16];
    text_format(descriptor, sizeof descriptor, "%d", archive);
    const char *start[] = {"bash", "-c", unpack_and_run, "sandq", descriptor, action};
    const char **argv =
        arena_alloc(&call->arena, sizeof start + (call->operands.count + 2) * sizeof *argv);
    size_t count = ARRAY_LEN(start);
    memcpy(argv, start, sizeof start);
    if (rebuild)
        argv[count++] = "--rebuild";
    for (size_t i = 1; i < call->operands.count; i++)
        argv[count++] = call->operands.items[i];
    argv[count] = NULL;

    struct error err = {0};
    if (!export_engine(&call->config, &err)) {
        print_note("%s", err.message);
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_DFL);
    execvp(argv[0], (char **)argv);
    print_note("cannot run bash, which builds the images: %m");
    return EXIT_FAILURE;
}

static int run(int argc, char **argv)
{
    bool rebuild = false;
    const struct flag flags[] = {
        {"rebuild", 0, NULL, "build even if current, for security updates", .on = &rebuild},
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    const char *action = call.operands.count ? call.operands.items[0] : "list";
    if (strcmp(action, "build") == 0)
        return exec_image_script(&call, action, rebuild);
    if (strcmp(action, "list") != 0)
        return fail_usage(argv[0], "unexpected \"%s\"; did you mean `sandq images build %s`?",
                          action, action);
    if (call.operands.count > 1 || rebuild)
        return fail_usage(argv[0], "names and --rebuild go with `sandq images build`");
    return exec_image_script(&call, action, false);
}

const struct command images_command = {
    .name = "images",
    .summary = "list or build the languages' images",
    .run = run,
};
